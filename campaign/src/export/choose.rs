//! Picks few drivers that together keep all the coverage: greedy set cover, then a pass that drops what later picks
//! made needless.

use std::cmp::Reverse;
use std::collections::HashMap;

/// The indices of the chosen sets, largest gain first. Of equals, the earlier is chosen.
pub fn cover(sets: &[&[u32]]) -> Vec<usize> {
    let mut holders: HashMap<u32, usize> = HashMap::new();
    let mut chosen = Vec::new();
    loop {
        let gains = sets.iter().map(|set| set.iter().filter(|member| !holders.contains_key(member)).count());
        let best = gains.enumerate().filter(|(_, gain)| *gain > 0).max_by_key(|&(index, gain)| (gain, Reverse(index)));
        let Some((index, _)) = best else { break };
        sets[index].iter().for_each(|member| *holders.entry(*member).or_default() += 1);
        chosen.push(index);
    }
    chosen.retain(|&index| {
        let needed = sets[index].iter().any(|member| holders[member] == 1);
        if !needed {
            sets[index].iter().for_each(|member| *holders.entry(*member).or_default() -= 1);
        }
        needed
    });
    chosen
}

#[cfg(test)]
mod tests {
    use super::cover;

    #[test]
    fn sets_that_add_nothing_are_left_out() {
        assert_eq!(cover(&[&[1], &[1, 2, 3], &[], &[1, 2, 3], &[4]]), [1, 4]);
    }

    #[test]
    fn the_largest_set_goes_if_the_others_cover_it() {
        assert_eq!(cover(&[&[1, 2, 3, 4], &[1, 2, 5], &[3, 4, 6]]), [1, 2]);
    }
}
