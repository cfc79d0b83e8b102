use std::fmt::Display;
use std::marker::PhantomData;

use super::{Certificate, Sandbox};

/// Options for a throwaway server of type `S`.
#[derive(Debug)]
#[must_use]
pub struct ServerBuilder<S> {
    config: Vec<(String, String)>,
    tls: bool,
    pub(super) password: bool,
    server: PhantomData<S>,
}

impl<S> ServerBuilder<S> {
    pub(super) fn new() -> Self {
        Self {
            config: Vec::new(),
            tls: false,
            password: false,
            server: PhantomData,
        }
    }

    /// Adds a setting under the server's own name for it. It overrides the kit's choice.
    pub fn config(mut self, key: &str, value: impl Display) -> Self {
        self.config.push((key.to_owned(), value.to_string()));
        self
    }

    /// Accepts only TLS, with a certificate signed by [`Server::ca_file`](super::Server::ca_file).
    pub fn tls(mut self) -> Self {
        self.tls = true;
        self
    }

    /// Adds the kit's choices, ahead of the caller's because a server takes the last value given.
    pub(super) fn defaults(&mut self, defaults: &[(&str, &dyn Display)]) {
        let defaults = defaults
            .iter()
            .map(|(key, value)| ((*key).to_owned(), value.to_string()));
        self.config.splice(..0, defaults);
    }

    /// If TLS was asked for, makes a certificate and names its files in the three given settings.
    pub(super) fn certify(
        &mut self,
        sandbox: &Sandbox,
        [ca, cert, key]: [&str; 3],
    ) -> Option<Certificate> {
        let certificate = self.tls.then(|| Certificate::generate_in(sandbox.path()))?;
        self.defaults(&[
            (ca, &certificate.ca_file().display()),
            (cert, &certificate.cert_file().display()),
            (key, &certificate.key_file().display()),
        ]);
        Some(certificate)
    }

    /// The settings as `--key=value`.
    pub(super) fn flags(&self) -> impl Iterator<Item = String> {
        self.config
            .iter()
            .map(|(key, value)| format!("--{key}={value}"))
    }

    /// The settings as the lines of a file.
    pub(super) fn lines(&self, separator: &str) -> String {
        self.config
            .iter()
            .map(|(key, value)| format!("{key}{separator}{value}\n"))
            .collect()
    }
}
