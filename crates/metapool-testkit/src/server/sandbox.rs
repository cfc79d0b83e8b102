//! A server's directory, and the watchdog that cleans up after a test that was killed.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use super::os::{self, Signal};
use super::program;

/// Remembers the last "signal pid" line. Its input ends when the test does, however that happens.
const WATCHDOG: &str = r#"
while read -r line; do target=$line; done
if [ -n "$target" ]; then kill -s $target; sleep 1; fi
rm -rf -- "$1"
"#;

#[derive(Debug)]
pub(super) struct Sandbox {
    dir: PathBuf,
    watchdog: Child,
}

impl Sandbox {
    pub(super) fn new() -> Self {
        let mut command = Command::new("sh");
        os::detach(&mut command);
        // Not `TMPDIR`: another user must reach it, and a socket's path has about 100 bytes.
        let dir = tempfile::Builder::new()
            .prefix("metapool-")
            .tempdir_in("/tmp");
        let dir = dir.expect("create the server's directory").keep();
        let watchdog = command
            .args(["-c", WATCHDOG, "watchdog"])
            .arg(&dir)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("start the watchdog");
        let sandbox = Self { dir, watchdog };
        os::make_private(&sandbox.dir).expect("protect the server's directory");
        sandbox
    }

    pub(super) fn path(&self) -> &Path {
        &self.dir
    }

    pub(super) fn write(&self, name: &str, text: &str) {
        fs::write(self.dir.join(name), text).expect("write the server's configuration");
    }

    /// Gives every file to the user that [`command`](Self::command) runs as.
    pub(super) fn hand_over(&self) {
        os::hand_over(&self.dir).expect("hand the directory to the server's user");
    }

    /// A command that runs in this directory, and not as root.
    pub(super) fn command(&self, name: &str) -> Command {
        let mut command = program::command(name);
        command.current_dir(&self.dir);
        os::drop_root(&mut command);
        command
    }

    /// Tells the watchdog which process to end if the test dies.
    pub(super) fn watch(&self, process: Option<(u32, Signal)>) {
        let line = process.map_or_else(String::new, |(pid, signal)| {
            format!("{} {pid}", signal.name())
        });
        let mut input = self
            .watchdog
            .stdin
            .as_ref()
            .expect("the watchdog's input is piped");
        input
            .write_all(format!("{line}\n").as_bytes())
            .expect("write to the watchdog");
    }

    /// Fills `data/` by running `installer`, or with a copy of what the same call made before.
    ///
    /// The copy is kept beside the test's executable, where `cargo clean` removes it.
    pub(super) fn install(&self, installer: &str, args: &[&str]) {
        let path = program::locate(installer);
        let mut key = DefaultHasher::new();
        (
            &path,
            path.metadata().and_then(|file| file.modified()).ok(),
            args,
        )
            .hash(&mut key);
        let exe = env::current_exe().expect("locate the test's executable");
        let template = exe.with_file_name(format!("{installer}-{:x}", key.finish()));

        // One test installs while the others wait, instead of all of them doing it at once.
        let lock = fs::File::create(template.with_extension("lock")).expect("create a lock file");
        lock.lock().expect("lock the template");
        let data = self.dir.join("data");
        if template.exists() {
            drop(lock);
            copy_tree(&template, &data).expect("copy the template");
        } else {
            self.hand_over();
            program::output(self.command(installer).args(args));
            let partial = template.with_extension("partial");
            copy_tree(&data, &partial)
                .and_then(|()| fs::rename(&partial, &template))
                .expect("save the template");
        }
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // Waiting closes the watchdog's input, so it removes the directory and exits.
        let _ = self.watchdog.wait();
    }
}

fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    fs::set_permissions(to, from.metadata()?.permissions())?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let target = to.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            copy_tree(&entry.path(), &target)?;
        } else {
            fs::copy(entry.path(), target)?;
        }
    }
    Ok(())
}
