//! Edits of a running service's file.

use std::time::Duration;

use metapool_config::{ReloadError, Reloaded, reload};
use metapool_core::{Action, Origin, Outcome, ResourceManager, Tune};
use tokio::time::sleep;

use crate::fixture::*;

const FILE: &str = "\
metapool:
  datasources:
    a:
      password: first
      acquire-timeout: 60s
      max-size: 11
      tunable: { max-size: { max: 64 }, acquire-timeout: }
    b:
      tunable: [max-size]
      max-size: 22
";

struct Service {
    folder: Folder,
    manager: ResourceManager,
}

impl Service {
    async fn start(text: &str) -> Self {
        let folder = Folder::new();
        let manager = loader()
            .file(folder.write("service.yaml", text))
            .load()
            .unwrap();
        manager.start().await.unwrap();
        Self { folder, manager }
    }

    async fn edit(&self, text: &str) -> Result<Reloaded, ReloadError> {
        self.folder.write("service.yaml", text);
        reload(&self.manager).await
    }

    fn sizes(&self) -> [usize; 2] {
        ["a", "b"].map(|name| settings(&self.manager, name).max_size)
    }
}

fn watched(text: &str) -> String {
    text.replace("metapool:\n", "metapool:\n  watch: true\n")
}

#[tokio::test]
async fn whitelisted_edits_are_applied_and_audited() {
    let service = Service::start(FILE).await;
    let reloaded = service
        .edit(&FILE.replace("11", "12").replace("22", "23"))
        .await
        .unwrap();
    assert_eq!(
        reloaded.to_string(),
        "a.max-size: 11 -> 12; b.max-size: 22 -> 23"
    );
    assert_eq!(service.sizes(), [12, 23]);
    let entry = &service.manager.audit()[0];
    assert_eq!(
        (entry.action, entry.outcome),
        (Action::Reload, Outcome::Applied)
    );
    let setting = service
        .manager
        .resource("a")
        .unwrap()
        .setting("max-size")
        .unwrap();
    assert_eq!(
        (setting.declared, setting.origin),
        (12.into(), Origin::File)
    );

    service
        .edit(&FILE.replace("      max-size: 11\n", ""))
        .await
        .unwrap();
    assert_eq!(service.sizes(), [10, 22], "a deleted key has its default");
}

#[tokio::test]
async fn an_operators_value_survives_unless_its_key_changes() {
    let service = Service::start(FILE).await;
    service
        .manager
        .tune("a", Tune::set("max-size", 40).and("acquire-timeout", "1s"))
        .await
        .unwrap();
    service
        .manager
        .tune("b", Tune::set("max-size", 40))
        .await
        .unwrap();
    let respelled = FILE
        .replace("max-size: 11", "max_size: \"11\"")
        .replace("60s", "1m");
    let reloaded = service.edit(&respelled.replace("22", "23")).await.unwrap();
    assert_eq!(reloaded.to_string(), "b.max-size: 40 -> 23");
    assert_eq!(service.sizes(), [40, 23]);
    assert_eq!(
        settings(&service.manager, "a").acquire_timeout,
        Duration::from_secs(1)
    );
}

#[tokio::test]
async fn edits_that_need_a_restart_stay_pending_until_they_are_undone() {
    let service = Service::start(FILE).await;
    let edited = FILE
        .replace("first", "second")
        .replace("64", "200")
        .replace("11", "100")
        .replace("22", "23")
        + "      acquire-timeout: 1s\n    c:\n  drain-delay: 1s\n";
    let expected = [
        "datasources.a.max-size",
        "datasources.a.password",
        "datasources.a.tunable",
        "datasources.b.acquire-timeout",
        "datasources.c",
        "drain-delay",
    ];
    for _ in 0..2 {
        assert_eq!(service.edit(&edited).await.unwrap().pending, expected);
        assert_eq!(service.manager.file_status().pending, expected);
        assert_eq!(service.sizes(), [11, 23]);
    }
    assert!(service.edit(FILE).await.unwrap().pending.is_empty());
}

#[tokio::test]
async fn a_broken_file_changes_nothing_and_is_reported() {
    let service = Service::start(FILE).await;
    let good_edit = FILE.replace("22", "23");
    let cycle = good_edit.replace("password: first", "depends-on: a");
    for broken in [
        good_edit.replace("11", "65"),
        good_edit.replace("60s", "[60s"),
        cycle,
        String::new(),
    ] {
        let error = service.edit(&broken).await.unwrap_err().to_string();
        assert_eq!(service.sizes(), [11, 22]);
        assert_eq!(service.manager.file_status().error.as_ref(), Some(&error));
        assert_eq!(service.manager.audit()[0].error, Some(error));
    }
    service.edit(&good_edit).await.unwrap();
    assert_eq!(
        (service.sizes(), service.manager.file_status().error),
        ([11, 23], None)
    );
}

#[tokio::test]
async fn a_file_cut_off_anywhere_changes_nothing_and_is_reported() {
    let service = Service::start(FILE).await;
    for length in 0..FILE.len() {
        let outcome = service.edit(&FILE[..length]).await;
        assert!(
            outcome
                .ok()
                .is_none_or(|it| it.applied.is_empty() && !it.pending.is_empty()),
            "cut at {length}"
        );
        assert_eq!(service.sizes(), [11, 22]);
    }
    assert!(
        service
            .edit(FILE.replace("22", "45").trim_end_matches("5\n"))
            .await
            .is_err()
    );
}

#[tokio::test]
async fn without_a_file_there_is_nothing_to_reload_or_watch() {
    assert!(matches!(
        reload(&yaml(FILE).load().unwrap()).await,
        Err(ReloadError::NoFile)
    ));
    refused(yaml(&watched(FILE)), &["watch", "no file"]);
}

#[tokio::test(start_paused = true)]
async fn a_watched_file_is_applied_when_written_or_renamed_into_place() {
    let service = Service::start(&watched(FILE)).await;
    let path = service
        .folder
        .write("service.yaml", watched(FILE).replace("11", "12"));
    sleep(Duration::from_secs(2)).await;
    assert_eq!(service.sizes(), [12, 22]);

    std::fs::remove_file(&path).unwrap();
    sleep(Duration::from_secs(10)).await;
    let refusals = service
        .manager
        .audit()
        .iter()
        .filter(|it| it.outcome == Outcome::Refused)
        .count();
    assert_eq!(refusals, 1, "a missing file is reported once");

    std::fs::rename(
        service
            .folder
            .write("next", watched(FILE).replace("11", "13")),
        &path,
    )
    .unwrap();
    sleep(Duration::from_secs(2)).await;
    assert_eq!(service.sizes(), [13, 22]);
    assert!(service.manager.shutdown().await.is_clean());
}

#[tokio::test(start_paused = true)]
async fn a_file_is_not_watched_unless_it_says_so() {
    let service = Service::start(FILE).await;
    service
        .folder
        .write("service.yaml", FILE.replace("11", "12"));
    sleep(Duration::from_secs(10)).await;
    assert_eq!(service.sizes(), [11, 22]);
}

#[cfg(unix)]
#[tokio::test(start_paused = true)]
async fn a_config_map_link_swap_is_applied_within_two_seconds() {
    use std::os::unix::fs::symlink;

    let folder = Folder::new();
    let at = |name: &str| folder.0.path().join(name);
    folder.write("..v1/service.yaml", watched(FILE));
    symlink("..v1", at("..data")).unwrap();
    symlink("..data/service.yaml", at("service.yaml")).unwrap();
    let manager = loader().file(at("service.yaml")).load().unwrap();
    manager.start().await.unwrap();

    folder.write("..v2/service.yaml", watched(FILE).replace("11", "12"));
    symlink("..v2", at("..next")).unwrap();
    std::fs::rename(at("..next"), at("..data")).unwrap();
    std::fs::remove_dir_all(at("..v1")).unwrap();
    sleep(Duration::from_secs(2)).await;
    assert_eq!(settings(&manager, "a").max_size, 12);
}
