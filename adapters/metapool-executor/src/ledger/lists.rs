//! Every entry is in exactly one list, and moves to another in constant time.

use slab::Slab;

use super::entry::{Entry, Place, Ticket};

const NONE: u32 = u32::MAX;
/// The storage that an empty ledger may keep.
const SPARE: usize = 4096;

#[derive(Clone, Copy)]
struct List {
    head: u32,
    tail: u32,
    len: usize,
}

struct Node {
    entry: Entry,
    id: u64,
    place: Place,
    prev: u32,
    next: u32,
}

pub(super) struct Lists {
    nodes: Slab<Node>,
    lists: [List; Place::COUNT],
    inserted: u64,
}

impl Lists {
    pub(super) fn new() -> Self {
        let lists = [List {
            head: NONE,
            tail: NONE,
            len: 0,
        }; Place::COUNT];
        Self {
            nodes: Slab::new(),
            lists,
            inserted: 0,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    pub(super) fn inserted(&self) -> u64 {
        self.inserted
    }

    pub(super) fn len(&self, place: Place) -> usize {
        self.lists[place as usize].len
    }

    pub(super) fn first(&self, place: Place) -> Option<Ticket> {
        self.at(self.lists[place as usize].head)
    }

    /// The older of the first entries of two lists.
    pub(super) fn older(&self, one: Place, other: Place) -> Option<Ticket> {
        match (self.first(one), self.first(other)) {
            (Some(one), Some(other)) => Some(one.min(other)),
            (one, other) => one.or(other),
        }
    }

    /// The ticket of whatever is stored at `index` now.
    pub(super) fn at(&self, index: u32) -> Option<Ticket> {
        self.nodes
            .get(index as usize)
            .map(|node| Ticket { id: node.id, index })
    }

    /// `None` once the entry has been removed.
    pub(super) fn place(&self, ticket: Ticket) -> Option<Place> {
        let node = self.nodes.get(ticket.index as usize)?;
        (node.id == ticket.id).then_some(node.place)
    }

    pub(super) fn iter(&self, place: Place) -> impl Iterator<Item = (Ticket, &Entry)> {
        let next = |ticket: &Ticket| self.at(self.nodes[ticket.index as usize].next);
        std::iter::successors(self.first(place), next).map(|ticket| (ticket, &self[ticket]))
    }

    pub(super) fn insert(&mut self, entry: Entry, place: Place) -> Ticket {
        self.inserted += 1;
        let id = self.inserted;
        // The limits on the settings keep the count far below `NONE`.
        let index = self.nodes.insert(Node {
            entry,
            id,
            place,
            prev: NONE,
            next: NONE,
        }) as u32;
        self.link(index, place);
        Ticket { id, index }
    }

    pub(super) fn relocate(&mut self, ticket: Ticket, place: Place) {
        self.unlink(ticket.index);
        self.link(ticket.index, place);
    }

    pub(super) fn remove(&mut self, ticket: Ticket) -> Entry {
        self.unlink(ticket.index);
        let entry = self.nodes.remove(ticket.index as usize).entry;
        if self.nodes.is_empty() && self.nodes.capacity() > SPARE {
            self.nodes = Slab::with_capacity(SPARE);
        }
        entry
    }

    pub(super) fn last(&self, place: Place) -> Option<Ticket> {
        self.at(self.lists[place as usize].tail)
    }

    fn link(&mut self, index: u32, place: Place) {
        let list = &mut self.lists[place as usize];
        let prev = std::mem::replace(&mut list.tail, index);
        list.len += 1;
        match prev {
            NONE => list.head = index,
            prev => self.nodes[prev as usize].next = index,
        }
        let node = &mut self.nodes[index as usize];
        (node.place, node.prev, node.next) = (place, prev, NONE);
    }

    fn unlink(&mut self, index: u32) {
        let Node {
            place, prev, next, ..
        } = self.nodes[index as usize];
        let list = &mut self.lists[place as usize];
        list.len -= 1;
        match prev {
            NONE => list.head = next,
            prev => self.nodes[prev as usize].next = next,
        }
        match next {
            NONE => list.tail = prev,
            next => self.nodes[next as usize].prev = prev,
        }
    }
}

impl std::ops::Index<Ticket> for Lists {
    type Output = Entry;

    fn index(&self, ticket: Ticket) -> &Entry {
        &self.nodes[ticket.index as usize].entry
    }
}

impl std::ops::IndexMut<Ticket> for Lists {
    fn index_mut(&mut self, ticket: Ticket) -> &mut Entry {
        &mut self.nodes[ticket.index as usize].entry
    }
}
