//! A cell's physics: an equivalent circuit with one resistor-capacitor pair and a thermal node, which ages.

use rand::{Rng, RngExt};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chemistry {
    CobaltOxide,
    NickelManganeseCobalt,
    NickelCobaltAluminium,
    IronPhosphate,
}

impl Chemistry {
    pub const ALL: [Self; 4] =
        [Self::CobaltOxide, Self::NickelManganeseCobalt, Self::NickelCobaltAluminium, Self::IronPhosphate];

    /// The voltage that a charger holds.
    pub fn full_volts(self) -> f64 {
        if self == Self::IronPhosphate { 3.6 } else { 4.2 }
    }

    /// A plateau that tilts and bends, a fall towards empty, and a last rise to the full voltage.
    fn open_circuit(self, charge: f64) -> f64 {
        let (plateau, tilt, bend, fall_width) = match self {
            Self::CobaltOxide => (3.72, 0.1, 0.36, 0.025),
            Self::NickelManganeseCobalt => (3.5, 0.25, 0.43, 0.04),
            Self::NickelCobaltAluminium => (3.33, 0.7, 0.15, 0.05),
            Self::IronPhosphate => (3.24, 0.1, 0.0, 0.035),
        };
        let rise = (self.full_volts() - plateau - tilt - bend) * ((charge - 1.0) / 0.025).exp();
        plateau + tilt * charge + bend * charge.powi(2) - (plateau - 2.6) * (-charge / fall_width).exp() + rise
    }
}

/// What changes from one second to the next.
#[derive(Clone, Copy, Debug)]
pub struct State {
    /// From 0 to 1.
    pub charge: f64,
    polarised_volts: f64,
    pub temperature: f64,
    pub voltage: f64,
}

#[derive(Clone, Debug)]
pub struct Cell {
    pub chemistry: Chemistry,
    /// In ampere-hours, when new.
    pub rated: f64,
    pub state: State,
    /// The drop across the series resistance at 1 C, when new and at 25 °C.
    drop_volts: f64,
    polarising_seconds: f64,
    cooling_seconds: f64,
    /// The cycles that it takes to lose a fifth, and the share of that loss which comes early and late.
    life: f64,
    early_share: f64,
    knee_share: f64,
    cycles: f64,
    /// The share of capacity that is lost only until the cell rests.
    fatigue: f64,
}

impl Cell {
    pub fn new(chemistry: Chemistry, life: f64, ambient: f64, rng: &mut impl Rng) -> Self {
        Self {
            chemistry,
            rated: rng.random_range(1.0..5.0),
            state: State {
                charge: 0.1,
                polarised_volts: 0.0,
                temperature: ambient,
                voltage: chemistry.open_circuit(0.1),
            },
            drop_volts: rng.random_range(0.04..0.13),
            polarising_seconds: rng.random_range(30.0..120.0),
            cooling_seconds: rng.random_range(400.0..1200.0),
            life,
            early_share: rng.random_range(0.1..0.4),
            knee_share: rng.random_range(0.1..0.5),
            cycles: 0.0,
            fatigue: 0.0,
        }
    }

    /// The share of its rated capacity that it holds. The anode's film grows with the root of age, wear in step with
    /// it, and plated lithium makes the knee.
    pub fn health(&self) -> f64 {
        let age = self.cycles / self.life;
        let wear = (1.0 - self.early_share - self.knee_share) * age;
        (1.0 - 0.2 * (self.early_share * age.sqrt() + wear + self.knee_share * age.powi(6)) - self.fatigue).max(0.2)
    }

    pub fn age_one_cycle(&mut self) {
        self.cycles += 1.0;
        self.fatigue += (0.06 - self.fatigue) / 40.0;
    }

    pub fn recover(&mut self, rest_hours: f64) {
        self.fatigue *= (-rest_hours / 48.0).exp();
    }

    /// The state after so long at this current.
    pub fn after(&self, current: f64, seconds: f64, ambient: f64) -> State {
        let State { charge, polarised_volts, temperature, .. } = self.state;
        let charge = (charge + current * seconds / 3600.0 / (self.rated * self.health())).clamp(-0.05, 1.05);
        let arrhenius = (2500.0 * (1.0 / (temperature + 273.15) - 1.0 / 298.15)).exp();
        let series = self.drop_volts / self.rated * arrhenius * (1.0 + 2.0 * (1.0 - self.health()));
        // Diffusion slows as the electrode that receives the lithium fills.
        let starved = if current < 0.0 { 1.5 * (1.0 - charge.max(0.0)).powi(4) } else { 0.0 };
        let relax = |from: f64, to: f64, constant: f64| to + (from - to) * (-seconds / constant).exp();
        let polarised_volts = relax(polarised_volts, current * series * (0.6 + starved), self.polarising_seconds);
        let drop = current * series + polarised_volts;
        // A cell's heat capacity is about 20 J/K for each ampere-hour.
        let settled = ambient + current * drop * self.cooling_seconds / (20.0 * self.rated);
        let temperature = relax(temperature, settled, self.cooling_seconds);
        State { charge, polarised_volts, temperature, voltage: self.chemistry.open_circuit(charge) + drop }
    }
}
