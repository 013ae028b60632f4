//! Carries out an epoch's orders.

use std::sync::Arc;

use super::{Resident, Shard, surroundings};
use crate::governance::gate::{Decision, Gate};
use crate::governance::trust::Trust;
use crate::order::{Action, Motion, Order, Reply};
use crate::output::Output;
use crate::stream::Stream;
use crate::time::Time;

impl Shard {
    pub fn obey(&mut self, order: &Order, wall_time: Time, output: &mut Output) {
        let state = match &order.action {
            Action::Council(motion) => self.move_council(motion, wall_time).filter(|_| self.council.is_first),
            action => match self.carry_out(order, wall_time, output) {
                Ok(_) if matches!(action, Action::Restore(_)) => None,
                done => {
                    Some(done.map(|slot| self.residents[slot].stream.describe(&self.pipeline, wall_time).to_string()))
                }
            },
        };
        output.replies.extend(state.map(|state| Reply { stream: order.stream.clone(), state }));
    }

    fn move_council(&mut self, motion: &Motion, wall_time: Time) -> Option<Result<String, String>> {
        let Self { council, pipeline, fleet, .. } = self;
        Some(Ok(match motion {
            Motion::Restore(saved) => return council.restore(saved).err().map(|error| Err(error.to_string())),
            Motion::Decree(actor, standing) => {
                council.decree(actor.clone(), *standing, wall_time);
                council.describe(pipeline, [&**actor].into_iter())
            }
            Motion::ShowActors(actors) => council.describe(pipeline, actors.iter().map(|actor| &**actor)),
            Motion::ShowFleet => fleet.describe(pipeline).to_string(),
        }))
    }

    fn carry_out(&mut self, order: &Order, wall_time: Time, output: &mut Output) -> Result<usize, String> {
        let (pipeline, records) = (self.pipeline.clone(), &mut output.records);
        let restore = |saved: &[u8]| Stream::restore(&pipeline, saved).map_err(|error| error.to_string());
        let known = self.slots.get(&order.stream).copied();
        let known = known.ok_or_else(|| {
            format!("pipeline {:?} has accepted no message for stream {:?}", pipeline.name, order.stream)
        });
        match &order.action {
            Action::Restore(saved) => {
                let (stream, slot) = (restore(saved)?, self.slot(&order.stream, wall_time));
                stream.add_to_views(&mut self.contribution, 1);
                self.residents[slot] = Resident::new(stream);
            }
            Action::Import(saved) => {
                let (past, slot) = (restore(saved)?, self.slot(&order.stream, wall_time));
                self.residents[slot].start_afresh(&mut self.contribution).import(&pipeline, past, records);
            }
            Action::Mute { until } => {
                Arc::make_mut(&mut self.residents[known?].stream).mute(&pipeline, *until, wall_time, records)
            }
            Action::Unmute => Arc::make_mut(&mut self.residents[known?].stream).unmute(wall_time),
            Action::Rebaseline => {
                self.residents[known?].start_afresh(&mut self.contribution).rebaseline(&pipeline, records)
            }
            Action::Retire => self.residents[known?].start_afresh(&mut self.contribution).retire(&pipeline, records),
            Action::Overrule { actor, releases } => {
                let slot = known?;
                let gate = &self.residents[slot].stream.gate;
                if !gate.claims.block(actor) && gate.held().all(|(other, _)| other != actor) {
                    return Err(format!("nothing of {actor:?} is held or contradicted there; `inspect` shows what is"));
                }
                self.ask_gate(slot, wall_time, output, |gate, trust, to| gate.overrule(actor, *releases, trust, to));
            }
            Action::Assign { actor, from } => {
                let slot = self.slot(&order.stream, wall_time);
                self.ask_gate(slot, wall_time, output, |gate, _, to| gate.assign(*from, actor.clone(), to));
            }
            Action::Inspect | Action::Council(_) | Action::Look(_) => return known,
        }
        Ok(self.slots[&order.stream])
    }

    fn ask_gate(
        &mut self,
        slot: usize,
        wall_time: Time,
        output: &mut Output,
        ask: impl FnOnce(&mut Gate, &Trust, &mut Vec<Decision>),
    ) {
        let Resident { stream, ready, .. } = &mut self.residents[slot];
        Arc::make_mut(stream).consult_gate(surroundings!(self, wall_time, output), None, ready, ask);
        self.active.push(slot);
    }
}
