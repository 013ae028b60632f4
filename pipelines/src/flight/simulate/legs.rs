//! What each kind of flight sets out to do.

use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use super::{Craft, Route};
use crate::flight::GRAVITY;
use crate::flight::geo::{Place, direction};

#[derive(Clone, Copy, Debug)]
pub enum Steer {
    /// Degrees a second, clockwise.
    Turn(f64),
    To(Place),
}

#[derive(Clone, Copy, Debug)]
pub enum Climb {
    /// m/s.
    Rate(f64),
    /// To an altitude, at up to so many m/s.
    To(f64, f64),
    /// To be at an altitude on reaching the place that it steers to.
    Slope(f64),
}

#[derive(Clone, Copy, Debug)]
pub enum Until {
    Seconds(f64),
    /// Metres of the place that it steers to.
    Within(f64),
    Altitude(f64),
}

#[derive(Clone, Copy, Debug)]
pub struct Leg {
    /// Through the air, or over the ground for a drone and on wheels.
    pub speed: f64,
    pub steer: Steer,
    pub climb: Climb,
    pub until: Until,
    /// The most acceleration along the path and upwards.
    pub agility: [f64; 2],
    pub on_ground: bool,
}

const STRAIGHT: Steer = Steer::Turn(0.0);
const LEVEL: Climb = Climb::Rate(0.0);

fn fly(speed: f64, steer: Steer, climb: Climb, until: Until) -> Leg {
    Leg { speed, steer, climb, until, agility: [0.7, 1.0], on_ground: false }
}

fn roll(speed: f64, seconds: f64) -> Leg {
    Leg { agility: [2.0, 10.0], on_ground: true, ..fly(speed, STRAIGHT, LEVEL, Until::Seconds(seconds)) }
}

/// Every airfield is at sea level.
pub fn legs(craft: Craft, route: Route, rng: &mut ChaCha8Rng) -> Vec<Leg> {
    match craft {
        Craft::Glider => glider(route.from, rng),
        Craft::Drone => drone(route.from, rng),
        _ => airliner(craft, route, rng),
    }
}

fn airliner(craft: Craft, route: Route, rng: &mut ChaCha8Rng) -> Vec<Leg> {
    let way = route.from.offset_to(route.to);
    let (gate, runway) = (Steer::To(route.to.moved(-18_000.0 * way.normalize())), Steer::To(route.to));
    let ceiling = if craft == Craft::Parabolas { 6100.0 } else { rng.random_range(7000.0..12_000.0) };
    let cruise = f64::min(ceiling, way.norm() / 40.0).max(3000.0);
    let (fast, slow) = (rng.random_range(190.0..250.0), rng.random_range(62.0..78.0));
    let climb = Climb::To(cruise, rng.random_range(7.0..13.0));
    let mut legs = vec![
        roll(8.0, 20.0),
        roll(slow + 8.0, 38.0),
        fly(slow + 25.0, STRAIGHT, Climb::Rate(rng.random_range(9.0..16.0)), Until::Altitude(600.0)),
        fly(110.0, Steer::To(route.from.moved(15_000.0 * way.normalize())), climb, Until::Within(3000.0)),
        fly(135.0, gate, climb, Until::Altitude(2900.0)),
    ];
    if craft == Craft::Parabolas {
        legs.push(fly(215.0, gate, climb, Until::Altitude(cruise - 50.0)));
        let arc = |speed, rate, heave, seconds| Leg {
            agility: [4.5, heave],
            ..fly(speed, STRAIGHT, Climb::Rate(rate), Until::Seconds(seconds))
        };
        let level = fly(215.0, gate, climb, Until::Seconds(70.0));
        let parabola =
            [level, arc(120.0, 105.0, 5.3, 20.0), arc(120.0, -111.0, GRAVITY, 22.0), arc(215.0, 0.0, 5.6, 20.0)];
        legs.extend(parabola.repeat(rng.random_range(3..6)));
    }
    legs.extend([
        fly(fast, gate, climb, Until::Within(17.0 * cruise)),
        fly(0.8 * fast, gate, Climb::Slope(950.0), Until::Within(35_000.0)),
    ]);
    let racetrack = |speed, climb| {
        let side = |steer| fly(speed, steer, climb, Until::Seconds(60.0));
        [side(Steer::Turn(3.0)), side(STRAIGHT), side(Steer::Turn(3.0)), side(STRAIGHT)]
    };
    if craft == Craft::Hold {
        legs.extend(racetrack(115.0, LEVEL).repeat(rng.random_range(2..5)));
    }
    legs.push(fly(105.0, gate, Climb::Slope(950.0), Until::Within(1500.0)));
    let approach = |height| fly(slow, runway, Climb::Slope(-15.0), Until::Altitude(height));
    if craft == Craft::GoAround {
        legs.extend([
            approach(rng.random_range(40.0..250.0)),
            Leg { agility: [1.2, 2.5], ..fly(95.0, STRAIGHT, Climb::Rate(13.0), Until::Altitude(700.0)) },
            fly(100.0, gate, Climb::To(950.0, 6.0), Until::Within(1500.0)),
        ]);
    }
    legs.extend([approach(3.0), roll(8.0, 60.0)]);
    legs
}

fn glider(field: Place, rng: &mut ChaCha8Rng) -> Vec<Leg> {
    let mut legs = vec![roll(30.0, 20.0), fly(32.0, Steer::Turn(0.5), Climb::Rate(2.5), Until::Altitude(700.0))];
    for _ in 0..rng.random_range(4..9) {
        let turn = rng.random_range(11.0..19.0) * if rng.random() { 1.0 } else { -1.0 };
        let lift = Climb::Rate(rng.random_range(1.0..3.0));
        legs.push(fly(
            rng.random_range(24.0..30.0),
            Steer::Turn(turn),
            lift,
            Until::Seconds(rng.random_range(150.0..300.0)),
        ));
        let onward = Steer::To(field.moved(15_000.0 * direction(rng.random_range(0.0..360.0))));
        legs.push(fly(
            rng.random_range(32.0..48.0),
            onward,
            Climb::Rate(-1.2),
            Until::Seconds(rng.random_range(90.0..240.0)),
        ));
    }
    legs.extend([fly(28.0, Steer::To(field), Climb::Rate(-3.5), Until::Altitude(3.0)), roll(0.0, 40.0)]);
    legs
}

fn drone(pad: Place, rng: &mut ChaCha8Rng) -> Vec<Leg> {
    let hop = |speed, steer, climb, until| Leg { agility: [2.5, 2.0], ..fly(speed, steer, climb, until) };
    let mut legs = vec![roll(0.0, 10.0), hop(0.0, STRAIGHT, Climb::Rate(2.5), Until::Altitude(30.0))];
    for _ in 0..rng.random_range(5..10) {
        let waypoint = pad.moved(rng.random_range(100.0..900.0) * direction(rng.random_range(0.0..360.0)));
        let height = Climb::To(rng.random_range(25.0..120.0), rng.random_range(1.0..4.0));
        legs.push(hop(rng.random_range(4.0..18.0), Steer::To(waypoint), height, Until::Within(25.0)));
        if rng.random() {
            let drift = if rng.random() { 0.0 } else { rng.random_range(0.5..2.5) };
            legs.push(hop(drift, STRAIGHT, LEVEL, Until::Seconds(rng.random_range(10.0..60.0))));
        }
    }
    legs.extend([
        hop(10.0, Steer::To(pad), LEVEL, Until::Within(25.0)),
        hop(0.0, STRAIGHT, Climb::Rate(-1.8), Until::Altitude(1.0)),
        roll(0.0, 40.0),
    ]);
    legs
}
