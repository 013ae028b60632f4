use driftline_operators::domain::{Domain, Steps};
use driftline_pipelines::generic::simulate::Machine;
use driftline_pipelines::generic::{Declared, Generic, MOST_CHANNELS};

use crate::watch::channels;

#[test]
fn a_restored_front_end_goes_on_to_the_bit() {
    let domain = Generic::new(&channels(10)).unwrap();
    let (mut steady, mut restored) = (domain.front_end(), domain.front_end());
    let (mut steps, mut restored_steps) = (Steps::default(), Steps::default());
    for (time, mut values) in (0..900).zip(Machine::new(1, 10)) {
        values[3] = if (400..500).contains(&time) { 1e9 } else { values[3] };
        restored = domain.restore(&restored.save()).unwrap();
        assert_eq!(restored.push(time, &values, &mut restored_steps), steady.push(time, &values, &mut steps));
        assert_eq!((restored.aspect(), restored.evidence(0)), (steady.aspect(), steady.evidence(0)));
    }
    assert_eq!(steps, restored_steps);
}

#[test]
fn a_kind_names_its_channels_in_any_order_and_others_cannot_read_its_state() {
    let declare = |json: &str| Generic::new(&serde_json::from_str::<Vec<Declared>>(json).unwrap()).unwrap();
    let domain = declare(r#"["b", {"name": "a", "unit": "bar", "max": 16}]"#);
    assert_eq!(domain.kind(), r#"generic[{"name":"a","unit":"bar","max":16.0},"b"]"#);
    assert_eq!(declare(r#"[{"name": "a", "unit": "bar", "max": 16}, {"name": "b"}]"#).kind(), domain.kind());

    let (saved, again) = (domain.front_end().save(), driftline_pipelines::domain(&domain.kind()).unwrap());
    assert!(std::ptr::eq(again.profile().channels, domain.profile().channels) && again.restore(&saved).is_ok());
    for others in [r#"["a"]"#, r#"["a", "c"]"#, r#"["a", "b", "c"]"#] {
        assert!(declare(others).restore(&saved).is_err(), "{others}");
    }
}

#[test]
fn unusable_channels_are_refused() {
    let backwards = Declared { min: Some(1.0), max: Some(0.0), ..Declared::named("a") };
    let named = |names: &[&str]| names.iter().map(|name| Declared::named(name)).collect();
    let cases =
        [named(&[]), named(&["a", "a"]), named(&["timestamp"]), named(&[" "]), named(&["a\n"]), vec![backwards]];
    for declared in cases.into_iter().chain([channels(MOST_CHANNELS + 1)]) {
        assert!(Generic::new(&declared).is_err(), "{declared:?}");
    }
}
