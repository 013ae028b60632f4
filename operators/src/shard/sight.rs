//! A shard's answer to a look.

use serde_json::json;

use super::{Resident, Shard};
use crate::feed::Input;
use crate::look::{Question, Sight};
use crate::order::Reply;
use crate::output::Output;

/// Of each standing, in each pipeline.
const ACTORS_SHOWN: u64 = 20;

impl Shard {
    pub fn look(&self, Question { sieve, focus }: &Question, input: &Input) -> Output {
        let (pipeline, mut sight, mut output) = (&*self.pipeline, Sight::default(), Output::default());
        if sieve.takes_pipeline(&pipeline.name) {
            for Resident { stream, .. } in &self.residents {
                stream.enter_in(&mut sight.census, sieve, &pipeline.name, input.wall_time);
            }
            self.list_actors(&mut sight);
        }
        let slot = focus.iter().find(|(of, _)| *of == pipeline.name).and_then(|(_, stream)| self.slots.get(stream));
        sight.portrait = slot.and_then(|slot| self.residents[*slot].stream.portray(pipeline, input.wall_time));

        let state = serde_json::to_string(&sight).map_err(|error| error.to_string());
        output.replies.push(Reply { stream: String::new(), state });
        self.report(input, &mut output);
        output
    }

    fn list_actors(&self, sight: &mut Sight) {
        let Some(rules) = self.pipeline.governance.as_ref().filter(|_| self.council.is_first) else { return };
        let trust = &self.council.trust;
        for actor in trust.actors() {
            let count = &mut sight.standings[trust.standing(actor, rules) as usize];
            *count += 1;
            if *count <= ACTORS_SHOWN {
                let mut summary = json!(trust.summary(actor, rules));
                summary["pipeline"] = json!(self.pipeline.name);
                sight.actors.push(summary);
            }
        }
    }
}
