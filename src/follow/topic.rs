//! MQTT topic filters whose levels may name the stream and the channel.

use std::str::FromStr;

const STREAM: &str = "{stream}";
const CHANNEL: &str = "{channel}";

#[derive(Clone, Debug)]
pub struct Pattern(Vec<String>);

#[derive(Debug, Default, PartialEq)]
pub struct Named<'a> {
    pub stream: Option<String>,
    pub channel: Option<&'a str>,
}

impl FromStr for Pattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let pattern = Self(text.split('/').map(String::from).collect());
        let filter = pattern.filter();
        if filter.contains(['{', '}']) || text.matches(CHANNEL).count() > 1 {
            Err("{stream} and {channel} each stand for a whole level, and {channel} for only one")
        } else if text.starts_with("$share/") {
            Err("a shared subscription would split each stream among followers; give each its own topics")
        } else if !rumqttc::valid_filter(&filter) {
            Err("+ stands for one whole level, and # for all that follow")
        } else {
            Ok(pattern)
        }
    }
}

impl Pattern {
    /// What to subscribe to.
    pub fn filter(&self) -> String {
        let levels = self.0.iter().map(|level| if level == STREAM || level == CHANNEL { "+" } else { level });
        Vec::from_iter(levels).join("/")
    }

    pub fn read<'a>(&self, topic: &'a str) -> Option<Named<'a>> {
        let (mut levels, mut named) = (topic.split('/'), Named::default());
        for expected in &self.0 {
            match (expected.as_str(), levels.next()) {
                ("#", _) => return Some(named),
                (STREAM, Some(level)) => {
                    named.stream = Some(named.stream.take().map_or(level.into(), |above| format!("{above}/{level}")));
                }
                (CHANNEL, Some(level)) => named.channel = Some(level),
                (expected, Some(level)) if expected == "+" || expected == level => {}
                _ => return None,
            }
        }
        levels.next().is_none().then_some(named)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn levels_name_the_stream_and_the_channel() {
        let pattern: Pattern = "site/{stream}/+/{stream}/{channel}".parse().unwrap();
        let named = Named { stream: Some("north/7".into()), channel: Some("flow") };
        assert_eq!((pattern.filter(), pattern.read("site/north/pumps/7/flow")), ("site/+/+/+/+".into(), Some(named)));
        for wrong in ["", "a/#/b", "a+", "pump-{stream}", "{name}", "{channel}/{channel}", "$share/g/a"] {
            assert!(wrong.parse::<Pattern>().is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_pattern_matches_what_its_filter_does() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let mut path = |levels: &[&'static str]| {
            let length = rng.random_range(1..4);
            Vec::from_iter((0..length).map(|_| levels[rng.random_range(0..levels.len())])).join("/")
        };
        for _ in 0..5000 {
            let (text, topic) = (path(&["a", "é", "", "+", "#", STREAM, CHANNEL]), path(&["a", "b"]));
            if let Ok(pattern) = text.parse::<Pattern>() {
                assert_eq!(
                    pattern.read(&topic).is_some(),
                    rumqttc::matches(&topic, &pattern.filter()),
                    "{text} {topic}"
                );
            }
        }
    }
}
