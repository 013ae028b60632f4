//! A batch's loss and gradients, from shards of it that run side by side.

use burn::optim::{GradientsAccumulator, GradientsParams};
use burn::prelude::*;
use rayon::prelude::*;

use crate::tensors::ON_GPU;

/// It is fixed, since sums round differently in other shards. On two cores, four are 10% to 30% slower.
pub const SHARDS: usize = if ON_GPU { 1 } else { 2 };

pub struct Gradients {
    pub loss: f32,
    pub of_parameters: GradientsParams,
}

impl Gradients {
    pub fn of(loss: Tensor<1>, network: &impl Module) -> Self {
        Self { loss: loss.clone().into_scalar(), of_parameters: GradientsParams::from_grads(loss.backward(), network) }
    }

    /// Those of `loss(summarise(batch))`, for a batch that is given in shards.
    ///
    /// `summarise` does the heavy work, and `loss` gets each of its matrices with the shards' rows end to end, so an
    /// objective may compare across shards. Sums are taken in the shards' order: the number of cores changes nothing.
    pub fn of_shards<Network: Module + Sync, Shard: Sync>(
        network: &Network,
        shards: &[Shard],
        summarise: impl Fn(&Network, &Shard) -> Vec<Tensor<2>> + Sync,
        loss: impl FnOnce(&Network, Vec<Tensor<2>>) -> Tensor<1>,
    ) -> Self {
        let forward = |shard| {
            // burn locks a graph while it differentiates, and graphs that share a tensor are one.
            let replica = network.valid().train();
            (summarise(&replica, shard), replica)
        };
        let passes: Vec<_> = shards.par_iter().map(forward).collect();

        let cut = |rows: &Tensor<2>| Tensor::from_inner(rows.clone().inner()).require_grad();
        let leaves = Vec::from_iter(passes.iter().map(|(summaries, _)| Vec::from_iter(summaries.iter().map(cut))));
        let whole = |at: usize| Tensor::cat(leaves.iter().map(|leaves| leaves[at].clone()).collect(), 0);
        let loss = loss(network, (0..leaves[0].len()).map(whole).collect());
        let (value, mut upstream) = (loss.clone().into_scalar(), loss.backward());
        let slope = |leaf: &Tensor<2>| leaf.grad(&upstream).expect("the loss uses every summary");
        let slopes = Vec::from_iter(leaves.iter().map(|leaves| Vec::from_iter(leaves.iter().map(slope))));

        let backward = |((summaries, replica), slopes): ((Vec<Tensor<2>>, Network), Vec<Tensor<2>>)| {
            let terms = summaries.into_iter().zip(slopes).map(|(rows, slope)| (rows * slope).sum());
            GradientsParams::from_grads(Tensor::cat(terms.collect(), 0).sum().backward(), &replica)
        };
        let parts: Vec<_> = passes.into_par_iter().zip(slopes).map(backward).collect();
        let mut total = GradientsAccumulator::new();
        for part in parts.into_iter().chain([GradientsParams::from_module(&mut upstream, network)]) {
            total.accumulate(network, part);
        }
        Self { loss: value, of_parameters: total.grads() }
    }

    /// Panics unless the losses agree, and the gradients of every parameter.
    #[cfg(test)]
    pub fn assert_match(&self, expected: &Self, network: &impl Module) {
        use burn::module::{ModuleVisitor, Param};

        use crate::tensors::{assert_close, values};

        struct Comparison<'a>([&'a Gradients; 2]);
        impl ModuleVisitor for Comparison<'_> {
            fn visit_float<const RANK: usize>(&mut self, param: &Param<Tensor<RANK>>) {
                let [found, expected] = self.0.map(|it| values(it.of_parameters.get::<RANK>(param.id).unwrap()));
                assert_close(&found, &expected, 1e-4, "a gradient");
            }
        }
        assert_close(&[self.loss], &[expected.loss], 1e-5, "the loss");
        network.visit(&mut Comparison([self, expected]));
    }
}
