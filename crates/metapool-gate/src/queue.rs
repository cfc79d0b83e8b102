//! A line of waiters that any of them can leave in constant time.

use slab::Slab;

const NONE: u32 = u32::MAX;

/// Names one entry of a [`WaitQueue`] until it is [removed](WaitQueue::remove). Keys are reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaitKey(pub(crate) u32);

/// The gate's queue, for limits that keep lines of their own, such as one for each key.
///
/// Whoever serves a waiter [unlinks](Self::unlink) it and leaves the outcome in its entry. Only the
/// waiter [removes](Self::remove) the entry, so its key is good for as long as it waits. An empty
/// queue that was never used holds no memory.
#[derive(Debug)]
pub struct WaitQueue<T> {
    head: u32,
    tail: u32,
    len: usize,
    nodes: Slab<Node<T>>,
}

#[derive(Debug)]
struct Node<T> {
    prev: u32,
    next: u32,
    linked: bool,
    value: T,
}

fn key(index: u32) -> Option<WaitKey> {
    (index != NONE).then_some(WaitKey(index))
}

impl<T> Default for WaitQueue<T> {
    fn default() -> Self {
        Self {
            head: NONE,
            tail: NONE,
            len: 0,
            nodes: Slab::new(),
        }
    }
}

impl<T> WaitQueue<T> {
    /// How many entries are in line, not counting unlinked ones.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether nobody is in line.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The oldest entry in line.
    pub fn front(&self) -> Option<WaitKey> {
        key(self.head)
    }

    /// The newest entry in line.
    pub fn back(&self) -> Option<WaitKey> {
        key(self.tail)
    }

    /// Joins the end of the line.
    pub fn push_back(&mut self, value: T) -> WaitKey {
        self.insert(self.tail, NONE, value)
    }

    /// Joins the head of the line.
    pub fn push_front(&mut self, value: T) -> WaitKey {
        self.insert(NONE, self.head, value)
    }

    /// The entry, whether or not it is still in line.
    pub fn get(&self, key: WaitKey) -> Option<&T> {
        self.nodes.get(key.0 as usize).map(|node| &node.value)
    }

    /// The entry, whether or not it is still in line.
    pub fn get_mut(&mut self, key: WaitKey) -> Option<&mut T> {
        self.nodes
            .get_mut(key.0 as usize)
            .map(|node| &mut node.value)
    }

    /// Whether the entry is still in line.
    pub fn is_linked(&self, key: WaitKey) -> bool {
        self.nodes
            .get(key.0 as usize)
            .is_some_and(|node| node.linked)
    }

    /// Takes the entry out of the line but keeps it. `None` if it was not in line.
    pub fn unlink(&mut self, key: WaitKey) -> Option<&mut T> {
        let node = self
            .nodes
            .get_mut(key.0 as usize)
            .filter(|node| node.linked)?;
        node.linked = false;
        let (prev, next) = (node.prev, node.next);
        self.join(prev, next);
        self.len -= 1;
        self.get_mut(key)
    }

    /// Takes the entry out of the line, if it is there, and frees its key.
    pub fn remove(&mut self, key: WaitKey) -> Option<T> {
        self.unlink(key);
        self.nodes.try_remove(key.0 as usize).map(|node| node.value)
    }

    /// The entries in line, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = (WaitKey, &T)> {
        let node = |key: WaitKey| &self.nodes[key.0 as usize];
        std::iter::successors(self.front(), move |&at| key(node(at).next))
            .map(move |at| (at, &node(at).value))
    }

    /// The entry just ahead of one that is in line.
    pub(crate) fn ahead_of(&self, at: WaitKey) -> Option<WaitKey> {
        key(self.nodes.get(at.0 as usize)?.prev)
    }

    fn insert(&mut self, prev: u32, next: u32, value: T) -> WaitKey {
        let index = self.nodes.insert(Node {
            prev,
            next,
            linked: true,
            value,
        }) as u32;
        self.join(prev, index);
        self.join(index, next);
        self.len += 1;
        WaitKey(index)
    }

    fn join(&mut self, ahead: u32, behind: u32) {
        match ahead {
            NONE => self.head = behind,
            _ => self.nodes[ahead as usize].next = behind,
        }
        match behind {
            NONE => self.tail = ahead,
            _ => self.nodes[behind as usize].prev = ahead,
        }
    }
}
