//! How much CPU the process may use.

use std::fs;
use std::path::Path;

/// The cores available to the process. A container's quota may make this a fraction, which
/// [`std::thread::available_parallelism`] would round away.
pub(crate) fn cores() -> f64 {
    let whole = std::thread::available_parallelism().map_or(1.0, |cores| cores.get() as f64);
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    match quota(Path::new("/sys/fs/cgroup"), &groups) {
        // `whole` is the quota rounded down, unless the machine or the affinity mask is smaller.
        Some(quota) if quota < whole + 1.0 => quota,
        _ => whole,
    }
}

/// The tightest CPU quota, in cores, of the control groups in `groups` and their ancestors.
fn quota(root: &Path, groups: &str) -> Option<f64> {
    let read = |dir: &Path, file| fs::read_to_string(dir.join(file)).ok();
    let mut quotas = Vec::new();
    for line in groups.lines() {
        let mut fields = line.splitn(3, ':').skip(1);
        let (Some(controllers), Some(group)) = (fields.next(), fields.next()) else {
            continue;
        };
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            if controllers.is_empty() {
                let max = read(&root.join(group), "cpu.max").unwrap_or_default();
                quotas.extend(
                    max.split_once(' ')
                        .and_then(|(time, period)| ratio(time, period)),
                );
            } else if controllers.split(',').any(|name| name == "cpu") {
                let dir = root.join("cpu").join(group);
                let files = read(&dir, "cpu.cfs_quota_us").zip(read(&dir, "cpu.cfs_period_us"));
                quotas.extend(files.and_then(|(time, period)| ratio(&time, &period)));
            }
        }
    }
    quotas.into_iter().reduce(f64::min)
}

/// `None` for "no quota", which is spelt `max` or `-1`.
fn ratio(time: &str, period: &str) -> Option<f64> {
    let number = |text: &str| text.trim().parse::<u64>().ok().filter(|&n| n > 0);
    Some(number(time)? as f64 / number(period)? as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quota_with(files: &[(&str, &str)], groups: &str) -> Option<f64> {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        quota(root.path(), groups)
    }

    #[test]
    fn the_tightest_quota_up_the_tree_applies() {
        let files = [
            ("pod/app/cpu.max", "max 100000\n"),
            ("pod/cpu.max", "50000 100000\n"),
        ];
        assert_eq!(quota_with(&files, "0::/pod/app\n"), Some(0.5));
        assert_eq!(quota_with(&files[..1], "0::/pod/app\n"), None);
    }

    #[test]
    fn a_version_one_container_sees_its_quota_at_the_root() {
        let period = ("cpu/cpu.cfs_period_us", "100000\n");
        let groups = "3:cpuset:/\n2:cpu,cpuacct:/docker/abc\n";
        assert_eq!(
            quota_with(&[("cpu/cpu.cfs_quota_us", "150000\n"), period], groups),
            Some(1.5)
        );
        assert_eq!(
            quota_with(&[("cpu/cpu.cfs_quota_us", "-1\n"), period], groups),
            None
        );
    }
}
