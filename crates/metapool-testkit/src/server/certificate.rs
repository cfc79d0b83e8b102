use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::program::{command, output};

const EXTENSIONS: &str = "\
[req]
distinguished_name = name
[name]
[ca]
basicConstraints = critical, CA:TRUE
keyUsage = critical, keyCertSign
[leaf]
basicConstraints = critical, CA:FALSE
subjectAltName = DNS:localhost, IP:127.0.0.1
";

/// A certificate for `localhost` and `127.0.0.1`, signed by an authority made for the occasion.
///
/// The files are PEM, and go when this is dropped.
#[derive(Debug)]
pub struct Certificate {
    dir: TempDir,
}

impl Certificate {
    /// Generates one with the `openssl` program.
    pub fn generate() -> Self {
        Self::generate_in(&std::env::temp_dir())
    }

    pub(super) fn generate_in(parent: &Path) -> Self {
        let dir = TempDir::new_in(parent).expect("create a directory for the certificate");
        fs::write(dir.path().join("openssl.cnf"), EXTENSIONS).expect("write openssl.cnf");
        let new_key = "req -config openssl.cnf -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256";
        for step in [
            &format!(
                "{new_key} -x509 -extensions ca -days 30 -subj /CN=testkit -keyout ca.key -out ca.pem"
            ),
            &format!("{new_key} -subj /CN=localhost -keyout key.pem -out request.pem"),
            "x509 -req -in request.pem -CA ca.pem -CAkey ca.key -set_serial 1 -days 30 \
             -extfile openssl.cnf -extensions leaf -out cert.pem",
        ] {
            output(
                command("openssl")
                    .current_dir(&dir)
                    .args(step.split_whitespace()),
            );
        }
        Self { dir }
    }

    /// The authority's certificate, for clients to trust.
    pub fn ca_file(&self) -> PathBuf {
        self.dir.path().join("ca.pem")
    }

    /// The server's certificate.
    pub fn cert_file(&self) -> PathBuf {
        self.dir.path().join("cert.pem")
    }

    /// The server's private key.
    pub fn key_file(&self) -> PathBuf {
        self.dir.path().join("key.pem")
    }
}
