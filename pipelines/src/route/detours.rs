//! A distance transform of the columns in sight: how much further each is from the goal, for going round those that
//! cannot be flown over. It is flat, knows no wind, and takes whatever is out of sight to be open.

/// The columns in sight, counted ahead and to the left of the vehicle.
const FIRST: [i32; 2] = [-16, -24];
const SIZE: [usize; 2] = [41, 49];
/// A level step and a diagonal one, in tenths of a cell.
const STEPS: [u32; 2] = [10, 14];
/// A guess at the detour beyond an edge that does not face the goal.
const WAY_ROUND: u32 = 300;
const CLOSED: u32 = 1 << 20;
/// Each sweep carries distances round one more bend. An even number leaves the rows as they lay.
const SWEEPS: usize = 4;

pub struct Detours {
    goal: [i32; 2],
    distances: [[u32; SIZE[1]]; SIZE[0]],
}

fn direct(from: [i32; 2], to: [i32; 2]) -> u32 {
    let [ahead, left] = [0, 1].map(|axis| from[axis].abs_diff(to[axis]));
    STEPS[1] * ahead.min(left) + STEPS[0] * ahead.abs_diff(left)
}

impl Detours {
    pub fn new(goal: [i32; 2], is_closed: impl Fn([i32; 2]) -> bool) -> Self {
        let (mut distances, mut open) = ([[CLOSED; SIZE[1]]; SIZE[0]], [[false; SIZE[1]]; SIZE[0]]);
        for (row, column) in (0..SIZE[0]).flat_map(|row| (0..SIZE[1]).map(move |column| (row, column))) {
            let offset = [FIRST[0] + row as i32, FIRST[1] + column as i32];
            let is_edge = [row, column].into_iter().zip(SIZE).any(|(at, size)| at == 0 || at == size - 1);
            let faces_goal =
                (row == SIZE[0] - 1 && goal[0] >= offset[0]) || (column == SIZE[1] - 1 && goal[1] >= offset[1]);
            open[row][column] = !is_closed(offset);
            if open[row][column] && (is_edge || offset == goal) {
                distances[row][column] =
                    direct(offset, goal) + if faces_goal || offset == goal { 0 } else { WAY_ROUND };
            }
        }
        for _ in 0..SWEEPS {
            sweep(&mut distances, &open);
            turn_about(&mut distances);
            turn_about(&mut open);
        }
        Self { goal, distances }
    }

    /// In cells. It is vast for a column that is closed or cut off.
    pub fn at(&self, offset: [i32; 2]) -> f32 {
        let [row, column] = [0, 1].map(|axis| (offset[axis] - FIRST[axis]) as usize);
        self.distances[row][column].saturating_sub(direct(offset, self.goal)) as f32 / STEPS[0] as f32
    }
}

fn turn_about<Value>(rows: &mut [[Value; SIZE[1]]; SIZE[0]]) {
    rows.as_flattened_mut().reverse();
}

/// From the last row to the first, and along each row both ways.
fn sweep(distances: &mut [[u32; SIZE[1]]; SIZE[0]], open: &[[bool; SIZE[1]]; SIZE[0]]) {
    for row in (0..SIZE[0]).rev() {
        let (beyond, here) = (distances.get(row + 1).copied().unwrap_or([CLOSED; SIZE[1]]), &mut distances[row]);
        let open = &open[row];
        for column in (0..SIZE[1]).filter(|column| open[*column] && beyond[*column] < CLOSED) {
            let sides = [column.wrapping_sub(1), column + 1].into_iter().filter(|side| open.get(*side) == Some(&true));
            here[column] =
                sides.map(|side| beyond[side] + STEPS[1]).fold(here[column].min(beyond[column] + STEPS[0]), u32::min);
        }
        for column in (1..SIZE[1]).filter(|column| open[*column]) {
            here[column] = here[column].min(here[column - 1] + STEPS[0]);
        }
        for column in (0..SIZE[1] - 1).rev().filter(|column| open[*column]) {
            here[column] = here[column].min(here[column + 1] + STEPS[0]);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{HashMap, HashSet};

    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn it_matches_a_plain_search_among_scattered_towers_and_a_wall() {
        let rng = &mut rand_chacha::ChaCha8Rng::seed_from_u64(0);
        let square = |reach: i32| (-reach..=reach).flat_map(move |x| (-reach..=reach).map(move |y| [x, y]));
        for _ in 0..5 {
            let goal = [12, rng.random_range(0..8)];
            let is_closed = |at: &[i32; 2]| (at[0] == 5 && at[1].abs() < 7) || (*at != goal && rng.random_bool(0.04));
            let closed: HashSet<_> = square(13).filter(is_closed).collect();
            let (mut distances, mut waiting) = (HashMap::from([(goal, 0)]), std::collections::VecDeque::from([goal]));
            while let Some([x, y]) = waiting.pop_front() {
                for to in square(1).map(|[dx, dy]| [x + dx, y + dy]).filter(|to| to.iter().all(|at| at.abs() < 16)) {
                    let distance = distances[&[x, y]] + direct([x, y], to);
                    let is_open = [to, [x, to[1]], [to[0], y]].iter().all(|at| !closed.contains(at));
                    if is_open && distances.get(&to).is_none_or(|known| distance < *known) {
                        distances.insert(to, distance);
                        waiting.push_back(to);
                    }
                }
            }
            let detours = Detours::new(goal, |at| closed.contains(&at));
            for at in square(3).filter(|at| !closed.contains(at)) {
                assert_eq!(detours.at(at), (distances[&at] - direct(at, goal)) as f32 / 10.0, "{at:?}");
            }
        }
    }
}
