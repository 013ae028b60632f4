//! The fleet views as differential collections. Readings never enter them: only each worker's sums by cluster do.

use differential_dataflow::AsCollection;
use differential_dataflow::operators::CountTotal;
use timely::dataflow::StreamVec;
use timely::dataflow::operators::Concat;
use timely::dataflow::operators::vec::{Broadcast, Map};

use crate::fleet::{Contribution, FleetChange};

/// Tells one pipeline's views under one model from all others.
pub type Generation = u64;

/// Sums the workers' contributions, and tells every worker what changed.
pub fn views<'scope>(
    contributions: StreamVec<'scope, u64, (u64, Generation, Contribution)>,
) -> StreamVec<'scope, u64, (Generation, FleetChange)> {
    let occupancy = contributions
        .clone()
        .flat_map(|(epoch, view, sums)| {
            sums.occupancy.into_iter().map(move |(cluster, windows)| ((view, cluster), epoch, windows))
        })
        .as_collection()
        .count_total()
        .inner
        .map(|(((view, cluster), windows), _, diff)| (view, FleetChange::Occupancy { diff, cluster, windows }));
    let items = contributions
        .clone()
        .flat_map(|(epoch, view, sums)| {
            sums.items.into_iter().map(move |(item, streams)| ((view, item), epoch, streams))
        })
        .as_collection()
        .count_total()
        .inner
        .map(|(((view, item), streams), _, diff)| (view, FleetChange::Item { diff, item, streams }));
    let online = contributions
        .flat_map(|(epoch, view, sums)| {
            sums.online.into_iter().map(move |(cluster, mass)| ((view, cluster), epoch, mass))
        })
        .as_collection()
        .count_total()
        .inner
        .map(|(((view, cluster), mass), _, diff)| (view, FleetChange::Online { diff, cluster, mass }));
    occupancy.concat(online).concat(items).broadcast()
}
