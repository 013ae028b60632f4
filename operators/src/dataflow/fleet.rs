//! The fleet views as differential collections. Readings never enter them: only each worker's sums by cluster do.

use std::sync::Arc;

use differential_dataflow::AsCollection;
use differential_dataflow::operators::CountTotal;
use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Pipeline as Local;
use timely::dataflow::operators::vec::{Broadcast, Map};
use timely::dataflow::operators::{Concat, ConnectLoop, Feedback, Operator};

use super::per_epoch::Stash;
use crate::fleet::{FleetChange, FleetView, Mass, Membership};
use crate::monitor::Assigned;
use crate::pipeline::Pipeline;
use crate::shard::Slot;

pub fn views<'scope>(
    windows: StreamVec<'scope, u64, (Slot, Assigned)>,
    pipeline: Arc<Pipeline>,
) -> StreamVec<'scope, u64, FleetChange> {
    // Windows are assigned to the centroids as the epoch before left them.
    let (learnt, centroids) = windows.scope().feedback::<Vec<((usize, Mass), u64, isize)>>(1);

    let contributions = windows.binary_frontier(centroids, Local, Local, "AssignOnline", |_, _| {
        let (mut stash, mut changes) = (Stash::new(), Vec::new());
        let (mut membership, mut view) = (Membership::default(), FleetView::new(&pipeline.model.codebook));
        move |(windows, windows_frontier), (centroids, centroids_frontier), output| {
            let codebook = &pipeline.model.codebook;
            windows.for_each_stamp(|stamp, batches| stash.hold(stamp, batches));
            centroids.for_each(|_, batch| {
                changes.extend(
                    batch
                        .drain(..)
                        .map(|((cluster, mass), epoch, diff)| (epoch, FleetChange::Online { diff, cluster, mass })),
                );
            });
            while let Some((capability, windows)) =
                stash.take_complete(|epoch| windows_frontier.less_equal(epoch) || centroids_frontier.less_equal(epoch))
            {
                let epoch = *capability.time();
                changes.sort_unstable();
                let earlier: Vec<_> =
                    changes.extract_if(.., |(changed, _)| *changed < epoch).map(|(_, change)| change).collect();
                view.apply(codebook, &earlier);
                let contribution = membership.update(codebook, &view, windows);
                let (occupancy, online) = (Vec::from_iter(contribution.occupancy), Vec::from_iter(contribution.online));
                output.session(&capability).give((epoch, occupancy, online));
            }
        }
    });
    let contributions: StreamVec<_, _> = contributions;

    let occupancy = contributions
        .clone()
        .flat_map(|(epoch, occupancy, _)| {
            occupancy.into_iter().map(move |(cluster, windows)| (cluster, epoch, windows))
        })
        .as_collection()
        .count_total();
    let online = contributions
        .flat_map(|(epoch, _, online)| online.into_iter().map(move |(cluster, mass)| (cluster, epoch, mass)))
        .as_collection()
        .count_total();
    online.inner.clone().broadcast().connect_loop(learnt);

    let occupancy =
        occupancy.inner.map(|((cluster, windows), _, diff)| FleetChange::Occupancy { diff, cluster, windows });
    occupancy.concat(online.inner.map(|((cluster, mass), _, diff)| FleetChange::Online { diff, cluster, mass }))
}
