//! The domain that `docs/domains.md` starts from.

#[path = "../../template/mod.rs"]
mod tank;

use driftline_operators::domain::{AlertKind, Case, Domain, Steps, Verdict};
use driftline_operators::model::Model;
use driftline_operators::time::SECOND;

use self::tank::Tank;
use crate::watch::noise;

/// Five readings after the outflow rises, and after the front end has been stored.
fn verdict(real_rise: f64) -> Verdict {
    let (mut front_end, mut volume) = (Tank.front_end(), 1000.0);
    for (second, noise) in (0..305).zip(noise(0, 305, 3)) {
        let has_risen = f64::from(second >= 300);
        volume -= real_rise * has_risen;
        let values = [1.0 + 0.01 * noise[0], 1.0 + has_risen + 0.01 * noise[1], volume + 0.01 * noise[2]];
        front_end.push(second * SECOND, &values, &mut Steps::default());
    }
    let (onset, time) = (300 * SECOND, 304 * SECOND);
    let evidence = Tank.restore(&front_end.save()).unwrap().evidence(onset);
    let case = Case { kind: AlertKind::Novelty, onset, time, seed: 0, evidence, neighbours: Vec::new() };
    Tank.verifier().unwrap().verify(&case).unwrap().verdict
}

#[test]
fn the_template_tells_a_real_outflow_from_one_that_only_its_meter_shows() {
    assert_eq!([verdict(1.0), verdict(0.0)], [Verdict::Physical, Verdict::Inconclusive]);
}

#[test]
fn the_generic_model_fits_the_template() {
    let [manifest, codebook, onnx] = *driftline_pipelines::kind("generic").unwrap().model;
    Model::from_files(manifest, codebook, onnx.into()).unwrap().check_fits(&Tank.profile()).unwrap();
}
