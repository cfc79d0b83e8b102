//! Users, process groups and signals. Off Unix the crate compiles, and starting a server panics.

pub(super) use imp::{detach, drop_root, hand_over, make_private, signal};

#[derive(Debug, Clone, Copy)]
pub(super) enum Signal {
    Int,
    Quit,
    Term,
    Kill,
}

impl Signal {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Int => "INT",
            Self::Quit => "QUIT",
            Self::Term => "TERM",
            Self::Kill => "KILL",
        }
    }
}

#[cfg(unix)]
mod imp {
    use std::os::unix::fs::{PermissionsExt, lchown};
    use std::os::unix::process::CommandExt;
    use std::path::Path;
    use std::process::{Child, Command};
    use std::{fs, io};

    use rustix::process::{self, Pid};

    use super::Signal;

    /// PostgreSQL, MariaDB and PgBouncer all refuse to run as root.
    const NOBODY: u32 = 65_534;

    /// Puts the process out of reach of a signal to the test's process group.
    pub(crate) fn detach(command: &mut Command) {
        command.process_group(0);
    }

    pub(crate) fn drop_root(command: &mut Command) {
        if process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
    }

    pub(crate) fn make_private(dir: &Path) -> io::Result<()> {
        fs::set_permissions(dir, fs::Permissions::from_mode(0o700))
    }

    /// Gives a tree to the user that `drop_root` switches to.
    pub(crate) fn hand_over(path: &Path) -> io::Result<()> {
        if !process::geteuid().is_root() {
            return Ok(());
        }
        if path.symlink_metadata()?.is_dir() {
            for entry in fs::read_dir(path)? {
                hand_over(&entry?.path())?;
            }
        }
        lchown(path, Some(NOBODY), Some(NOBODY))
    }

    pub(crate) fn signal(child: &Child, signal: Signal) {
        let signal = match signal {
            Signal::Int => process::Signal::INT,
            Signal::Quit => process::Signal::QUIT,
            Signal::Term => process::Signal::TERM,
            Signal::Kill => process::Signal::KILL,
        };
        // This fails only for a child that has already ended, which is what the caller wants.
        let _ = process::kill_process(Pid::from_child(child), signal);
    }
}

#[cfg(not(unix))]
mod imp {
    use std::io;
    use std::path::Path;
    use std::process::{Child, Command};

    pub(crate) fn detach(_: &mut Command) {
        panic!("throwaway servers need a Unix system");
    }

    pub(crate) fn drop_root(_: &mut Command) {}

    pub(crate) fn hand_over(_: &Path) -> io::Result<()> {
        Ok(())
    }

    pub(crate) fn make_private(_: &Path) -> io::Result<()> {
        Ok(())
    }

    pub(crate) fn signal(_: &Child, _: super::Signal) {}
}
