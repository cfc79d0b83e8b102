//! Finding and running the servers' programs.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fs};

/// Finds a program on `PATH`, or where packages put servers that are not on it.
pub fn find_program(name: &str) -> Option<PathBuf> {
    // Debian keeps PostgreSQL in one directory for each major version.
    let newest_postgres = fs::read_dir("/usr/lib/postgresql")
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse::<u32>().ok())
        .max()
        .map(|version| PathBuf::from(format!("/usr/lib/postgresql/{version}/bin")));
    let path = env::var_os("PATH").unwrap_or_default();
    let daemons = ["/usr/sbin", "/usr/local/sbin", "/usr/libexec"].map(PathBuf::from);
    let dirs = newest_postgres
        .into_iter()
        .chain(env::split_paths(&path))
        .chain(daemons);
    which::which_in(name, env::join_paths(dirs).ok(), ".").ok()
}

pub(super) fn locate(name: &str) -> PathBuf {
    find_program(name).unwrap_or_else(|| panic!("this test needs `{name}`, which is not installed"))
}

/// A command that the developer's own `PGHOST`, `MYSQL_PWD` or locale cannot redirect.
pub(crate) fn command(name: &str) -> Command {
    let mut command = Command::new(locate(name));
    command.env_clear().env("LC_ALL", "C").stdin(Stdio::null());
    command.envs(env::var_os("PATH").map(|path| ("PATH", path)));
    command
}

/// Runs a command that must succeed, and returns what it printed.
#[track_caller]
pub(super) fn output(command: &mut Command) -> String {
    let output = match command.output() {
        Ok(output) => output,
        Err(error) => panic!("cannot run {:?}: {error}", command.get_program()),
    };
    let stdout = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success(),
        "{:?} failed ({}):\n{stdout}{}",
        command.get_program(),
        output.status,
        String::from_utf8_lossy(&output.stderr),
    );
    stdout.trim_end().to_owned()
}
