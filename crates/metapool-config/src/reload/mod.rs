//! Applying an edited file to a running manager.

mod snapshot;
mod watch;

use std::fmt;
use std::sync::Arc;

use metapool_core::{
    Action, ConfigError, Error, FileStatus, Resource, ResourceManager, TuneError, Tuned, one_line,
};
use parking_lot::Mutex;

use self::snapshot::Snapshot;
use self::watch::Watcher;
use crate::Loader;
use crate::plan::{Plan, Unknown};
use crate::source::{Source, Text};

/// The name of the attached service, and the audit's actor.
const NAME: &str = "reload";

/// Reads the files of a loaded manager again, and applies what has changed in them.
///
/// Whitelisted keys change live, all or nothing, and are audited. Other edits are listed as pending.
/// A tuned value stays in force unless the file changes that key. Cancelling the call does not
/// cancel the reload.
///
/// # Errors
///
/// Nothing has changed. The cause is also logged, audited and kept in
/// [`file_status`](ResourceManager::file_status).
pub async fn reload(manager: &ResourceManager) -> Result<Reloaded, ReloadError> {
    let reloader = manager
        .service::<Arc<Reloader>>(NAME)
        .filter(|it| it.has_file())
        .ok_or(ReloadError::NoFile)?;
    let manager = manager.clone();
    tokio::task::spawn_blocking(move || reloader.now(&manager))
        .await
        .unwrap_or(Err(ReloadError::Interrupted))
}

/// What a [`reload`] did.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Reloaded {
    /// The changes that are now in force, by resource.
    pub applied: Vec<Tuned>,
    /// The paths of the edits that need a restart, those of earlier reloads included.
    pub pending: Vec<String>,
}

impl fmt::Display for Reloaded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let applied = self.applied.iter().flat_map(|it| {
            it.changes
                .iter()
                .map(|change| format!("{}.{change}", it.resource))
        });
        let pending = self
            .pending
            .iter()
            .map(|path| format!("{path} needs a restart"));
        let all: Vec<_> = applied.chain(pending).collect();
        f.write_str(&if all.is_empty() {
            "nothing changed".to_owned()
        } else {
            one_line(&all.join("; "))
        })
    }
}

/// Why a [`reload`] changed nothing.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReloadError {
    /// The file is missing, broken or half-written.
    #[error(transparent)]
    Invalid(#[from] ConfigError),
    /// The file is valid, but a running resource would not take its new values.
    #[error(transparent)]
    Refused(#[from] TuneError),
    /// The manager was not loaded from a file.
    #[error("the manager was not loaded from a file")]
    NoFile,
    /// A factory panicked, or the runtime is shutting down.
    #[error("the reload was interrupted by a panic or by the runtime's shutdown")]
    Interrupted,
}

/// The service that remembers what was loaded, and watches the files if the plan asks for that.
pub(crate) fn service(
    loader: &Loader,
    texts: Vec<Text>,
    plan: &Plan,
) -> Result<Resource<Arc<Reloader>>, Error> {
    let running = Mutex::new(Running {
        declared: Snapshot::of(plan),
        accepted: texts.clone(),
        judged: texts,
    });
    let reloader = Arc::new(Reloader {
        loader: loader.clone(),
        running,
    });
    if plan.loader.watch && !reloader.has_file() {
        let problem = plan.document.problem(
            &["watch".to_owned()],
            "there is no file to watch; give one to `Loader::file`",
        );
        return Err(ConfigError::from(problem).into());
    }
    Ok(Resource::new(
        Watcher::new(reloader.clone(), plan.loader.watch),
        reloader,
        Default::default(),
    )?)
}

pub(crate) struct Reloader {
    loader: Loader,
    /// Held from reading the files to the end, so that an older reading never follows a newer one.
    running: Mutex<Running>,
}

struct Running {
    declared: Snapshot,
    /// The sources as they were when last applied.
    accepted: Vec<Text>,
    /// The sources as they were at the last reload, however that ended.
    judged: Vec<Text>,
}

impl Reloader {
    fn has_file(&self) -> bool {
        self.loader
            .sources
            .iter()
            .any(|source| matches!(source, Source::File { .. }))
    }

    /// Reloads, on a call.
    fn now(&self, manager: &ResourceManager) -> Result<Reloaded, ReloadError> {
        let mut running = self.running.lock();
        self.judge(&mut running, self.loader.read(), manager)
    }

    /// Reloads if the sources have changed and read the same as `earlier`, and returns this reading.
    fn if_settled(&self, manager: &ResourceManager, earlier: &[Text]) -> Vec<Text> {
        let mut running = self.running.lock();
        let texts = self.loader.read();
        if texts == earlier && texts != running.judged {
            // `judge` has reported it.
            let _ = self.judge(&mut running, texts.clone(), manager);
        }
        texts
    }

    fn judge(
        &self,
        running: &mut Running,
        texts: Vec<Text>,
        manager: &ResourceManager,
    ) -> Result<Reloaded, ReloadError> {
        running.judged.clone_from(&texts);
        let outcome = self.apply(running, texts, manager);
        manager.set_file_status(match &outcome {
            Ok(reloaded) => {
                tracing::info!("reloaded the configuration: {reloaded}");
                FileStatus {
                    error: None,
                    pending: reloaded.pending.clone(),
                }
            }
            Err(error) => {
                let message = error.to_string();
                tracing::error!(
                    error = one_line(&message),
                    "the configuration was not reloaded"
                );
                // The manager has audited a refusal of its own.
                if matches!(error, ReloadError::Invalid(_)) {
                    manager.audit_refusal(Action::Reload, crate::shape::ROOT, NAME, &message);
                }
                FileStatus {
                    error: Some(message),
                    ..manager.file_status()
                }
            }
        });
        outcome
    }

    fn apply(
        &self,
        running: &mut Running,
        texts: Vec<Text>,
        manager: &ResourceManager,
    ) -> Result<Reloaded, ReloadError> {
        let mut plan = self.loader.plan(&texts, Unknown::Refuse)?;
        let mut difference = running.declared.compare(&Snapshot::of(&plan), manager);
        // What would stop the next start must not pass for a good file now.
        if let Err(Error::Config(error)) = self
            .loader
            .assemble(&mut plan)
            .and_then(|next| plan.check_links(&next))
        {
            return Err(error.into());
        }

        // A file that was cut off can still be valid: `20` becomes `2`, or the last keys are gone.
        let mut shortened = false;
        for (source, (old, new)) in self
            .loader
            .sources
            .iter()
            .zip(running.accepted.iter().zip(&texts))
        {
            let (Ok(old), Ok(new)) = (old, new) else {
                continue;
            };
            if old.ends_with('\n') && !new.trim_end_matches([' ', '\t']).ends_with('\n') {
                let message = "the file ends in the middle of a line, so it may be half-written; end it with a line break";
                return Err(ConfigError::from(source.refuse(message)).into());
            }
            shortened |= old
                .strip_prefix(&**new)
                .is_some_and(|rest| !rest.trim().is_empty());
        }
        if shortened {
            difference.postpone();
        }

        let applied = manager.redeclare(&difference.live, NAME)?;
        running.declared.absorb(&difference);
        if !shortened {
            running.accepted = texts;
        }
        difference.pending.sort();
        Ok(Reloaded {
            applied,
            pending: difference.pending,
        })
    }
}
