//! Which streams measure the same world, so that a verifier can ask one about another.

use std::collections::BTreeSet;

use driftline_client::check_name;
use serde::{Deserialize, Serialize};

/// For one stream. More would add little, and each makes its jobs larger.
const MOST_NEIGHBOURS: usize = 8;

type Groups = Vec<Vec<String>>;

/// Groups of streams, in which each is a neighbour of all the others.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Groups", into = "Groups")]
pub struct Neighbours(BTreeSet<(String, String)>);

impl Neighbours {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How many have a neighbour.
    pub fn streams(&self) -> usize {
        BTreeSet::from_iter(self.0.iter().map(|(stream, _)| stream)).len()
    }

    /// In the order of their names.
    pub fn of<'a>(&'a self, stream: &'a str) -> impl Iterator<Item = &'a str> {
        let pairs = self.0.range((stream.to_owned(), String::new())..);
        pairs.take_while(move |(own, _)| own == stream).map(|(_, neighbour)| neighbour.as_str())
    }
}

impl TryFrom<Groups> for Neighbours {
    type Error = String;

    fn try_from(groups: Groups) -> Result<Self, String> {
        let mut neighbours = Self::default();
        for group in &groups {
            if BTreeSet::from_iter(group).len() < 2 {
                return Err(format!("the group {group:?} needs at least two streams, as in [[\"a\", \"b\"]]"));
            }
            for stream in group {
                check_name("stream", stream).map_err(|error| error.to_string())?;
                let others = group.iter().filter(|other| *other != stream);
                neighbours.0.extend(others.map(|other| (stream.clone(), other.clone())));
                if neighbours.of(stream).count() > MOST_NEIGHBOURS {
                    return Err(format!("{stream:?} has over {MOST_NEIGHBOURS} neighbours; list only the nearest"));
                }
            }
        }
        Ok(neighbours)
    }
}

impl From<Neighbours> for Groups {
    fn from(neighbours: Neighbours) -> Self {
        neighbours.0.into_iter().filter(|(a, b)| a < b).map(|(a, b)| vec![a, b]).collect()
    }
}

/// What a neighbour has measured lately, in its domain's own form. `None` for a stream that is not monitored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Testimony {
    pub stream: String,
    pub recent: Option<Box<serde_json::value::RawValue>>,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(json: &str) -> Result<Neighbours, String> {
        serde_json::from_str(json).map_err(|error| error.to_string())
    }

    #[test]
    fn groups_overlap_without_merging_and_survive_storing() {
        let neighbours = parse(r#"[["a", "b", "ab"], ["b", "c"]]"#).unwrap();
        let of = |stream| neighbours.of(stream).collect::<Vec<_>>();
        assert_eq!([of("a"), of("b"), of("c"), of("d")], [vec!["ab", "b"], vec!["a", "ab", "c"], vec!["b"], vec![]]);
        assert_eq!(parse(&serde_json::to_string(&neighbours).unwrap()), Ok(neighbours));
    }

    #[test]
    fn slips_are_named() {
        let crowd = serde_json::to_string(&[Vec::from_iter((0..10).map(|number| number.to_string()))]).unwrap();
        for (json, cause) in [(r#"[["a", "a"]]"#, "at least two"), (r#"[["a", ""]]"#, "stream"), (&crowd, "over 8")] {
            assert!(parse(json).unwrap_err().contains(cause), "{json}");
        }
    }
}
