//! The programs that tests run, and how to install them.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use metapool_testkit::find_program;

use crate::shell::{read, run};

/// Programs that come together, and the packages that hold them.
#[derive(Clone, Copy)]
pub(crate) struct Software {
    programs: &'static [&'static str],
    apt: &'static str,
    dnf: &'static str,
    brew: &'static str,
}

pub(crate) const POSTGRES: Software = Software {
    programs: &["postgres", "initdb", "psql"],
    apt: "postgresql",
    dnf: "postgresql-server",
    brew: "postgresql",
};

pub(crate) const REDIS: Software = Software {
    programs: &["redis-server", "redis-cli"],
    apt: "redis-server",
    dnf: "redis",
    brew: "redis",
};

pub(crate) const ALL: &[Software] = &[
    POSTGRES,
    REDIS,
    Software {
        programs: &["mariadbd", "mariadb-install-db", "mariadb"],
        apt: "mariadb-server",
        dnf: "mariadb-server",
        brew: "mariadb",
    },
    Software {
        programs: &["pgbouncer"],
        apt: "pgbouncer",
        dnf: "pgbouncer",
        brew: "pgbouncer",
    },
    Software {
        programs: &["openssl"],
        apt: "openssl",
        dnf: "openssl",
        brew: "openssl",
    },
    Software {
        programs: &["prometheus", "promtool"],
        apt: "prometheus",
        dnf: "prometheus",
        brew: "prometheus",
    },
    Software {
        programs: &["amtool"],
        apt: "prometheus-alertmanager",
        dnf: "alertmanager",
        brew: "",
    },
    Software {
        programs: &["chromium", "chromedriver"],
        apt: "chromium chromium-driver",
        dnf: "chromium chromedriver",
        brew: "",
    },
];

impl Software {
    fn missing(&self) -> impl Iterator<Item = &'static str> {
        self.programs
            .iter()
            .copied()
            .filter(|program| find_program(program).is_none())
    }
}

/// Installs whatever is missing with the system's package manager.
pub(crate) fn ensure(needed: &[Software]) -> Result<()> {
    let missing = || {
        needed
            .iter()
            .flat_map(Software::missing)
            .collect::<Vec<_>>()
            .join(", ")
    };
    let absent: Vec<_> = needed
        .iter()
        .filter(|software| software.missing().next().is_some())
        .collect();
    if absent.is_empty() {
        return Ok(());
    }
    eprintln!(
        "The tests need {}. Installing them with the system's package manager.",
        missing()
    );
    let advice = || {
        format!(
            "install {} yourself, or run `cargo test`, which needs none",
            missing()
        )
    };
    install(&absent).with_context(advice)?;
    ensure!(missing().is_empty(), advice());
    Ok(())
}

fn install(software: &[&Software]) -> Result<()> {
    let packages = |list: fn(&Software) -> &'static str| {
        software
            .iter()
            .flat_map(move |each| list(each).split_whitespace())
    };
    if find_program("apt-get").is_some() {
        let apt = "DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300";
        run(&mut as_root(&format!("{apt} update"))?)?;
        run(
            as_root(&format!("{apt} install -y --no-install-recommends"))?
                .args(packages(|each| each.apt)),
        )
    } else if find_program("dnf").is_some() {
        run(as_root("dnf install -y")?.args(packages(|each| each.dnf)))
    } else {
        let brew = find_program("brew").context("found none of apt-get, dnf and brew")?;
        run(Command::new(brew)
            .arg("install")
            .args(packages(|each| each.brew)))
    }
}

fn as_root(words: &str) -> Result<Command> {
    let is_root = read(Command::new("id").arg("-u"))?.trim() == "0";
    let mut command = Command::new(if is_root { "env" } else { "sudo" });
    command.args(words.split_whitespace());
    Ok(command)
}
