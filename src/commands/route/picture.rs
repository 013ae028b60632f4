//! A city and its flights as SVG: a map, a side view of one trip, the figures and a key.

use std::fmt::{Display, Formatter, Result};

use driftline_pipelines::route::grid::{self, Cell, LAYER};
use driftline_pipelines::route::{Airspace, City, Figures, Fleet, Flight, Obstacle, Outline, Teacher};

use super::trip_name;

/// In pixels.
const PAGE: [f64; 2] = [1360.0, 1040.0];
const MARGIN: f64 = 32.0;
const MAP_TOP: f64 = 84.0;
const MAP_ROOM: [f64; 2] = [1020.0, 740.0];
const PANEL_LEFT: f64 = 1084.0;
const SIDE_VIEW_TOP: f64 = 880.0;
const SIDE_VIEW_HEIGHT: f64 = 116.0;
/// More would hide the city.
const MOST_DRAWN: usize = 100;
/// Seconds of flight in each second of the animation.
const PLAYBACK: f64 = 4.0;
const BY_ALTITUDE: [[f64; 3]; 3] = [[38.0, 190.0, 160.0], [33.0, 118.0, 220.0], [122.0, 48.0, 190.0]];
const BY_HEIGHT: [[f64; 3]; 2] = [[226.0, 223.0, 215.0], [150.0, 150.0, 152.0]];
const TOWER: &str = "#434853";

const STYLE: &str = "\
text{font:13px system-ui,'Segoe UI','DejaVu Sans',sans-serif;fill:#3a404b}\
.title{font-size:22px;font-weight:700;fill:#171b22}.figure{font-size:24px;font-weight:700;fill:#171b22}\
.faint{font-size:12px;fill:#6b7280}.label{font-size:12px;font-weight:700;fill:#a8231b;text-anchor:middle}\
.route,.chosen,.best{fill:none;stroke-linecap:round;stroke-linejoin:round}.route{stroke-width:1.7;opacity:.85}\
.chosen{stroke:#f08a00;stroke-width:4}.best{stroke:#171b22;stroke-width:1.5;stroke-dasharray:4 5}\
.zone{fill:url(#hatch);stroke:#d6392f;stroke-width:1.4}.low{stroke-dasharray:6 4;fill-opacity:.5}\
.from{fill:#fff;stroke:#171b22;stroke-width:1.2}.to{fill:#171b22}.lost{fill:#d6392f;stroke:#fff}\
.vehicle{fill:#ffd23f;stroke:#171b22}@media(prefers-reduced-motion){.vehicle{display:none}}";

pub struct Picture<'a> {
    pub city: &'a City,
    pub airspace: &'a Airspace,
    pub flights: &'a [Flight],
    pub figures: Figures,
    pub fleet: Fleet,
}

/// A user's text, cut to so many characters, which stays text.
struct Plain<'a>(&'a str, usize);

impl Display for Plain<'_> {
    fn fmt(&self, out: &mut Formatter) -> Result {
        for character in self.0.chars().take(self.1) {
            match character {
                '&' | '<' | '>' => write!(out, "&#{};", u32::from(character))?,
                // XML has no way to write these.
                '\0'..' ' | '\u{fffe}' | '\u{ffff}' => out.write_str(" ")?,
                _ => write!(out, "{character}")?,
            }
        }
        out.write_str(if self.0.chars().count() > self.1 { "…" } else { "" })
    }
}

fn shade(ramp: &[[f64; 3]], share: f64) -> String {
    let at = share.clamp(0.0, 0.9999) * (ramp.len() - 1) as f64;
    let (low, high) = (ramp[at as usize], ramp[at as usize + 1]);
    let [red, green, blue] = [0, 1, 2].map(|part| (low[part] + at.fract() * (high[part] - low[part])) as u8);
    format!("#{red:02x}{green:02x}{blue:02x}")
}

/// The `d` of a path through these points.
fn through(points: impl IntoIterator<Item = [f64; 2]>) -> String {
    let commands = std::iter::once('M').chain(std::iter::repeat('L'));
    commands.zip(points).map(|(command, [x, y])| format!("{command}{x:.1} {y:.1}")).collect()
}

fn text(out: &mut Formatter, [x, y]: [f64; 2], class: &str, words: impl Display) -> Result {
    writeln!(out, r#"<text x="{x:.0}" y="{y:.0}" class="{class}">{words}</text>"#)
}

fn dot(out: &mut Formatter, [x, y]: [f64; 2], class: &str, radius: f64) -> Result {
    writeln!(out, r#"<circle cx="{x:.1}" cy="{y:.1}" r="{radius}" class="{class}"/>"#)
}

fn line(out: &mut Formatter, class: &str, path: String) -> Result {
    writeln!(out, r#"<path class="{class}" d="{path}"/>"#)
}

fn rectangle([x, y]: [f64; 2], [width, height]: [f64; 2], paint: &str) -> String {
    format!(r#"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}" {paint}/>"#)
}

impl Display for Picture<'_> {
    fn fmt(&self, out: &mut Formatter) -> Result {
        let (city, [width, height]) = (self.city, PAGE);
        let map = |paint| rectangle(self.on_map([0.0, city.size[1]]), city.size.map(|side| side * self.scale()), paint);
        writeln!(
            out,
            r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}"><style>{STYLE}</style>
<defs><clipPath id="map">{}</clipPath>
<pattern id="hatch" width="7" height="7" patternUnits="userSpaceOnUse" patternTransform="rotate(45)">
<rect width="7" height="7" fill="#fbe3df" opacity=".8"/><rect width="1.4" height="7" fill="#e8837a"/></pattern></defs>
{}{}"##,
            map(""),
            rectangle([0.0; 2], PAGE, r#"fill="white""#),
            map(r##"fill="#f8f6f0" stroke="#cfccc3""##),
        )?;
        text(out, [MARGIN, 44.0], "title", Plain(if city.name.is_empty() { "Routes" } else { &city.name }, 70))?;
        let ([east, north], ceiling) = (city.size.map(|side| side / 1000.0), city.ceiling);
        let (across, up) = (city.separation.horizontal, city.separation.vertical);
        let facts = format!(
            "{east:.1} by {north:.1} km, ceiling {ceiling} m, separation {across} m across or {up} m in height."
        );
        text(out, [MARGIN, 66.0], "faint", format_args!("{facts} Advisory only: not for controlling aircraft."))?;

        let drawn = &self.flights[..self.flights.len().min(MOST_DRAWN)];
        let span =
            |flight: &Flight| flight.trip.from.to(flight.trip.to)[..2].iter().map(|cells| cells * cells).sum::<i32>();
        let arrived = drawn.iter().enumerate().filter(|(_, flight)| flight.arrived() && flight.path.len() > 1);
        let chosen = arrived.max_by_key(|(_, flight)| span(flight));

        writeln!(out, r#"<g clip-path="url(#map)">"#)?;
        self.obstacles(out)?;
        self.routes(out, drawn)?;
        if let Some((_, flight)) = chosen {
            line(out, "chosen", self.track(&flight.path))?;
            line(out, "best", self.track(&Teacher::new(self.airspace, flight.trip).path().unwrap_or_default()))?;
        }
        self.pads_and_vehicles(out, drawn)?;
        self.zone_labels(out)?;
        writeln!(out, "</g>")?;
        chosen.map_or(Ok(()), |(index, flight)| self.side_view(out, index, flight))?;
        self.figures(out)?;
        self.key(out)?;
        writeln!(out, "</svg>")
    }
}

impl Picture<'_> {
    /// Pixels to a metre.
    fn scale(&self) -> f64 {
        (MAP_ROOM[0] / self.city.size[0]).min(MAP_ROOM[1] / self.city.size[1])
    }

    fn on_map(&self, [east, north]: [f64; 2]) -> [f64; 2] {
        let [x, y] = [east - self.city.size[0] / 2.0, self.city.size[1] / 2.0 - north].map(|at| at * self.scale());
        [MARGIN + MAP_ROOM[0] / 2.0 + x, MAP_TOP + MAP_ROOM[1] / 2.0 + y]
    }

    fn place(&self, cell: Cell) -> [f64; 2] {
        let [east, north, _] = cell.position();
        self.on_map([east, north])
    }

    fn track(&self, path: &[Cell]) -> String {
        through(path.iter().map(|cell| self.place(*cell)))
    }

    fn outline(&self, obstacle: &Obstacle) -> String {
        match obstacle.outline() {
            Outline::Polygon(corners) => through(corners.iter().map(|corner| self.on_map(*corner))) + "Z",
            Outline::Circle { centre, radius } => {
                let ([x, y], r) = (self.on_map(centre), radius * self.scale());
                format!(
                    "M{:.1} {y:.1}A{r:.1} {r:.1} 0 0 0 {:.1} {y:.1}A{r:.1} {r:.1} 0 0 0 {0:.1} {y:.1}Z",
                    x - r,
                    x + r
                )
            }
        }
    }

    fn is_too_high(&self, obstacle: &Obstacle) -> bool {
        obstacle.top() > f64::from((self.airspace.layers() - 1) * LAYER)
    }

    fn obstacles(&self, out: &mut Formatter) -> Result {
        for building in &self.city.buildings {
            let (shadow, outline) = (0.07 * building.top().min(300.0) * self.scale(), self.outline(building));
            let fill = match self.is_too_high(building) {
                true => TOWER.into(),
                false => shade(&BY_HEIGHT, building.top() / self.city.ceiling),
            };
            if shadow >= 0.5 {
                writeln!(out, r#"<path d="{outline}" opacity=".13" transform="translate({shadow:.1} {shadow:.1})"/>"#)?;
            }
            writeln!(out, r#"<path d="{outline}" fill="{fill}"/>"#)?;
        }
        let class = |zone| if self.is_too_high(zone) { "zone" } else { "zone low" };
        self.city.no_fly.iter().try_for_each(|zone| line(out, class(zone), self.outline(zone)))
    }

    fn zone_labels(&self, out: &mut Formatter) -> Result {
        for zone in &self.city.no_fly {
            let [low, high] = zone.outline().bounds();
            let [x, y] = self.on_map([0, 1].map(|axis| (low[axis] + high[axis]) / 2.0));
            let top = if self.is_too_high(zone) { String::new() } else { format!(" up to {} m", zone.top()) };
            if !(zone.name.is_empty() && top.is_empty()) {
                let words = format!("{}{top}", Plain(&zone.name, 30));
                writeln!(out, r#"<g stroke="white" stroke-width="4" stroke-linejoin="round">"#)?;
                text(out, [x, y + 4.0], "label", &words)?;
                writeln!(out, "</g>")?;
                text(out, [x, y + 4.0], "label", &words)?;
            }
        }
        Ok(())
    }

    /// A layer at a time, so that higher routes cross over lower ones.
    fn routes(&self, out: &mut Formatter, drawn: &[Flight]) -> Result {
        for layer in 0..self.airspace.layers() {
            let legs = drawn.iter().flat_map(|flight| flight.path.windows(2)).filter(|leg| leg[1].z == layer);
            let path: String = legs.map(|leg| self.track(leg)).collect();
            let colour = shade(&BY_ALTITUDE, f64::from(layer) / f64::from((self.airspace.layers() - 1).max(1)));
            if !path.is_empty() {
                writeln!(out, r#"<path class="route" stroke="{colour}" d="{path}"/>"#)?;
            }
        }
        Ok(())
    }

    fn pads_and_vehicles(&self, out: &mut Formatter, drawn: &[Flight]) -> Result {
        for flight in drawn {
            dot(out, self.place(flight.trip.from), "from", 3.2)?;
            dot(out, self.place(flight.trip.to), "to", 3.2)?;
            if !flight.arrived() {
                dot(out, self.place(flight.cell()), "lost", 6.0)?;
            }
        }
        let end = drawn.iter().map(|flight| flight.departure + flight.path.len()).max().unwrap_or(1) as f64;
        let timing = format!(r#"dur="{:.2}s" repeatCount="indefinite""#, end / PLAYBACK);
        for flight in drawn {
            let share = |second: usize| format!("{:.5}", (flight.departure + second) as f64 / end);
            let last = flight.path.len() - 1;
            let times = Vec::from_iter((0..=last).map(share)).join(";");
            let cells = [flight.trip.from].into_iter().chain(flight.path.iter().copied()).chain([flight.cell()]);
            let places = Vec::from_iter(cells.map(|cell| self.place(cell)).map(|[x, y]| format!("{x:.1},{y:.1}")));
            writeln!(
                out,
                r#"<circle r="4.5" class="vehicle" opacity="0">
<animateMotion {timing} calcMode="linear" keyTimes="0;{times};1" values="{}"/>
<animate attributeName="opacity" {timing} calcMode="discrete" keyTimes="0;{};{}" values="0;1;0"/></circle>"#,
                places.join(";"),
                share(0),
                share(last),
            )?;
        }
        Ok(())
    }

    fn side_view(&self, out: &mut Formatter, index: usize, flight: &Flight) -> Result {
        let (left, bottom, seconds) = (MARGIN + 44.0, SIDE_VIEW_TOP + SIDE_VIEW_HEIGHT, flight.path.len());
        let (width, top) = (MARGIN + MAP_ROOM[0] - left, self.airspace.layers() * LAYER);
        let x = |second: f64| left + width * second / seconds as f64;
        let y = |metres: i32| bottom - SIDE_VIEW_HEIGHT * f64::from(metres) / f64::from(top);
        let best = Teacher::new(self.airspace, flight.trip).path().unwrap_or_default();
        let [flown, best] = [&flight.path, &best].map(|path| grid::length(path) / 1000.0);
        let name = trip_name(self.city, index);
        let caption =
            format_args!("Trip {}, from the side: {flown:.2} km, where A* flies {best:.2} km", Plain(&name, 40));
        text(out, [MARGIN, SIDE_VIEW_TOP - 16.0], "", caption)?;

        let frame = r##"fill="#f8f6f0" stroke="#cfccc3""##;
        writeln!(out, "{}", rectangle([left, SIDE_VIEW_TOP], [width, SIDE_VIEW_HEIGHT], frame))?;
        let roofs = flight.path.iter().zip(0..).flat_map(|(cell, second)| {
            [second, second + 1].map(|edge| [x(edge.into()), y(self.airspace.floor(cell.column()) * LAYER)])
        });
        let skyline = through(roofs.chain([[left + width, bottom], [left, bottom]]));
        writeln!(out, r#"<path d="{skyline}Z" fill="{}"/>"#, shade(&BY_HEIGHT, 0.5))?;
        let heights = flight.path.iter().zip(0..).map(|(cell, at)| [x(f64::from(at) + 0.5), y((cell.z + 1) * LAYER)]);
        line(out, "chosen", through(heights))?;
        text(out, [MARGIN, SIDE_VIEW_TOP + 9.0], "faint", format_args!("{top} m"))?;
        text(out, [MARGIN, bottom], "faint", "0 m")?;
        let mut ticks = (0..seconds).step_by(10 * seconds.div_ceil(120));
        ticks.try_for_each(|second| text(out, [x(second as f64), bottom + 17.0], "faint", format_args!("{second} s")))
    }

    fn figures(&self, out: &mut Formatter) -> Result {
        let Figures { trips, arrived, steps, vetoes, violations, .. } = self.figures;
        let shield = match self.fleet.is_shielded {
            true => (vetoes.to_string(), format!("of {steps} moves vetoed by the shield")),
            false => ("No shield".into(), format!("over {steps} moves")),
        };
        let cut = if trips > MOST_DRAWN { format!("; {MOST_DRAWN} are drawn") } else { String::new() };
        let rows = [
            (format!("{arrived} of {trips}"), format!("trips arrived{cut}")),
            (format!("{:+.1}%", 100.0 * self.figures.excess()[0]), "length, against A* in an empty sky".into()),
            shield,
            (violations.total().to_string(), "violations found by the checker".into()),
        ];
        rows.iter().zip(0..).try_for_each(|((figure, meaning), row)| {
            let y = MAP_TOP + 22.0 + 62.0 * f64::from(row);
            text(out, [PANEL_LEFT, y], "figure", figure)?;
            text(out, [PANEL_LEFT, y + 20.0], "faint", meaning)
        })
    }

    fn key(&self, out: &mut Formatter) -> Result {
        let (x, mut y, top) = (PANEL_LEFT, MAP_TOP + 296.0, self.airspace.layers() * LAYER);
        for (name, ramp) in [("Altitude flown", &BY_ALTITUDE[..]), ("Building height", &BY_HEIGHT)] {
            text(out, [x, y], "", format_args!("{name}, up to {top} m"))?;
            for band in (0..12).map(f64::from) {
                let paint = format!(r#"fill="{}""#, shade(ramp, band / 11.0));
                writeln!(out, "{}", rectangle([x + 19.0 * band, y + 8.0], [19.5, 10.0], &paint))?;
            }
            y += 46.0;
        }
        let tower = format!(r#"fill="{TOWER}""#);
        let swatch = |paint| rectangle([0.0, -11.0], [26.0, 13.0], paint);
        let stroke = |class| format!(r#"<path class="{class}" d="M2 -4H24"/>"#);
        let point = |class, radius| format!(r#"<circle cx="13" cy="-4" r="{radius}" class="{class}"/>"#);
        let mut entries = vec![
            (swatch(&tower), "Too tall to fly over"),
            (swatch(r#"class="zone""#), "No-fly zone"),
            (point("from", 3.2), "Take-off"),
            (point("to", 3.2), "Landing"),
            (stroke("chosen"), "The furthest trip"),
            (stroke("best"), "A*, for that trip"),
        ];
        entries.extend((self.figures.arrived < self.figures.trips).then(|| (point("lost", 6.0), "Gave up here")));
        for (symbol, meaning) in entries {
            writeln!(out, r#"<g transform="translate({x} {y})">{symbol}</g>"#)?;
            text(out, [x + 38.0, y], "", meaning)?;
            y += 26.0;
        }
        self.wind_and_scale(out, y + 24.0)
    }

    fn wind_and_scale(&self, out: &mut Formatter, y: f64) -> Result {
        let (x, wind) = (PANEL_LEFT, self.city.wind);
        if wind.speed > 0.0 {
            let placed = format!("translate({} {}) rotate({})", x + 13.0, y - 4.0, wind.from);
            writeln!(out, r#"<path d="M-2 -14H2V3H7L0 14L-7 3H-2Z" fill="{TOWER}" transform="{placed}"/>"#)?;
            text(out, [x + 38.0, y], "", format_args!("Wind {} m/s from {}°", wind.speed, wind.from))?;
        }
        let lengths = [2000.0, 1000.0, 500.0, 200.0, 100.0, 50.0];
        let metres = lengths.into_iter().find(|metres| metres * self.scale() <= 220.0).unwrap_or(20.0);
        let bar = format!("M{x} {}v6h{:.1}v-6", y + 44.0, metres * self.scale());
        writeln!(out, r#"<path d="{bar}" fill="none" stroke="{TOWER}" stroke-width="1.5"/>"#)?;
        text(out, [x, y + 68.0], "faint", format_args!("{metres} m; north is up"))
    }
}
