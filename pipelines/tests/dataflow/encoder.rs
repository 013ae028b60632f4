use driftline_operators::model::{Encoder, LayerState};
use rand::{RngExt, SeedableRng};

use crate::rig::model;

#[test]
fn strides_in_any_company_match_the_whole_series() {
    let (model, mut rng) = (model(), rand_chacha::ChaCha8Rng::seed_from_u64(5));
    let (manifest, mut encoder) = (&model.manifest, Encoder::new(&model.onnx, &model.manifest).unwrap());
    let stride = manifest.stride * manifest.inputs.len();
    let series: Vec<f32> = (0..20 * stride).map(|_| rng.random_range(-2.0..2.0)).collect();
    let whole = encoder.encode(&series, &mut [&mut LayerState::new(manifest)]).unwrap().to_vec();

    let mut states = vec![LayerState::new(manifest); 12];
    for (own, expected) in series.chunks(stride).zip(whole.chunks(whole.len() / 20)) {
        let company = rng.random_range(0..states.len());
        let steps: Vec<f32> = (0..company * stride).map(|_| rng.random()).chain(own.iter().copied()).collect();
        let features = encoder.encode(&steps, &mut states[11 - company..].iter_mut().collect::<Vec<_>>()).unwrap();
        let errors = features[company * expected.len()..].iter().zip(expected).map(|(a, b)| (a - b).abs());
        assert!(errors.fold(0.0, f32::max) < 1e-4);
    }
    assert!(whole.iter().any(|feature| feature.abs() > 0.1));
}
