//! The one way to make a single finding of many that are alike.

use std::{
    collections::{HashMap, hash_map::Entry},
    hash::Hash,
};

use super::order::Standing;

/// Findings that are alike: the best of them, and everybody that they apply to.
pub struct Group<T, Member> {
    pub best: T,
    pub standing: Standing,
    pub members: Vec<Member>,
}

/// Keeps one finding for each key, so memory hardly grows with the number of members.
pub struct Groups<Key, T, Member> {
    indexes: HashMap<Key, usize>,
    groups: Vec<Group<T, Member>>,
}

impl<Key, T, Member> Default for Groups<Key, T, Member> {
    fn default() -> Self {
        Self {
            indexes: HashMap::new(),
            groups: Vec::new(),
        }
    }
}

impl<Key: Hash + Eq, T, Member> Groups<Key, T, Member> {
    pub fn add(&mut self, key: Key, mut new: Group<T, Member>) {
        match self.indexes.entry(key) {
            Entry::Vacant(entry) => {
                entry.insert(self.groups.len());
                self.groups.push(new);
            }
            Entry::Occupied(entry) => {
                let known = &mut self.groups[*entry.get()];
                known.members.append(&mut new.members);
                if new.standing.merit() > known.standing.merit() {
                    (known.best, known.standing) = (new.best, new.standing);
                }
            }
        }
    }

    /// In the order in which their first members came.
    pub fn into_vec(self) -> Vec<Group<T, Member>> {
        self.groups
    }
}
