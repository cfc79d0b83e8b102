//! The start order.

use std::collections::HashMap;
use std::sync::Arc;

use super::Entry;
use crate::Error;

/// Keeps registered resources in their order, and puts each declared or added one ahead of the
/// first of them that has its own or a later tier.
pub(super) fn by_tier(entries: impl Iterator<Item = Arc<Entry>>) -> Vec<Arc<Entry>> {
    let (mut floating, registered): (Vec<_>, Vec<_>) =
        entries.partition(|entry| entry.placed_by_tier);
    floating.sort_by(|a, b| (a.tier, &a.name).cmp(&(b.tier, &b.name)));
    let mut floating = floating.into_iter().peekable();
    let mut order = Vec::new();
    for entry in registered {
        order.extend(std::iter::from_fn(|| {
            floating.next_if(|ahead| ahead.tier <= entry.tier)
        }));
        order.push(entry);
    }
    order.extend(floating);
    order
}

#[derive(Clone, Copy)]
enum Mark {
    Unseen,
    /// On the path being followed, at this depth.
    OnPath(usize),
    Placed,
}

/// Moves each dependency ahead of the first resource that needs it, and changes nothing else.
pub(super) fn after_dependencies(entries: &[Arc<Entry>]) -> Result<Vec<Arc<Entry>>, Error> {
    let index: HashMap<&str, usize> = entries
        .iter()
        .enumerate()
        .map(|(at, entry)| (&*entry.name, at))
        .collect();
    let needs = |at: usize| {
        let mut needs: Vec<_> = entries[at]
            .dependencies
            .lock()
            .iter()
            .filter_map(|name| index.get(&**name).copied())
            .collect();
        needs.sort_unstable();
        needs.into_iter()
    };
    let mut marks = vec![Mark::Unseen; entries.len()];
    let mut order = Vec::with_capacity(entries.len());
    // Depth first, on a stack of our own, because a chain can be as long as the list.
    let mut path: Vec<(usize, std::vec::IntoIter<usize>)> = Vec::new();
    let mut roots = 0..entries.len();
    loop {
        let next = match path.last_mut() {
            Some((_, needs)) => needs.next(),
            None => roots.next(),
        };
        match next.map(|at| (at, marks[at])) {
            Some((_, Mark::Placed)) => {}
            Some((at, Mark::Unseen)) => {
                marks[at] = Mark::OnPath(path.len());
                path.push((at, needs(at)));
            }
            Some((at, Mark::OnPath(depth))) => {
                let cycle = path[depth..].iter().map(|(at, _)| *at).chain([at]);
                return Err(Error::Cycle(
                    cycle.map(|at| entries[at].name.to_string()).collect(),
                ));
            }
            None => {
                let Some((at, _)) = path.pop() else {
                    return Ok(order);
                };
                marks[at] = Mark::Placed;
                order.push(entries[at].clone());
            }
        }
    }
}
