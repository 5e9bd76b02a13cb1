//! The queues that a worker serves, and the order in which a claim tries them.

use crate::limits::{MAX_QUEUES, check_name};
use crate::options::check_range;
use crate::{Error, Result};

/// The queues of a [`Worker`](crate::Worker), by their bare names.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Queues {
    pub(super) names: Vec<String>,
    weights: Option<Vec<u64>>,
}

impl Queues {
    /// Each queue is served only while those before it are empty. A repeated name is ignored.
    pub fn strict(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let names = Self::weighted(names.into_iter().map(|name| (name, 1))).names;
        Self {
            names,
            weights: None,
        }
    }

    /// Each claim draws an order by these weights. Those of a repeated name add up.
    pub fn weighted(queues: impl IntoIterator<Item = (impl Into<String>, u64)>) -> Self {
        let mut merged: Vec<(String, u64)> = Vec::new();
        for (name, weight) in queues {
            let name = name.into();
            match merged.iter_mut().find(|(known, _)| *known == name) {
                Some((_, total)) => *total = total.saturating_add(weight),
                None => merged.push((name, weight)),
            }
            if merged.len() > MAX_QUEUES {
                break; // refused by `check`
            }
        }
        let (names, weights) = merged.into_iter().unzip();
        Self {
            names,
            weights: Some(weights),
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        if !(1..=MAX_QUEUES).contains(&self.names.len()) {
            return Err(Error::invalid(format!(
                "queues must name from 1 to {MAX_QUEUES} queues"
            )));
        }
        for name in &self.names {
            check_name("a name in queues", name.as_bytes())?;
        }
        let mut weights = self.weights.iter().flatten();
        weights
            .try_for_each(|weight| check_range("a weight in queues", *weight, 1, u32::MAX.into()))
    }

    /// `items`, which has one for each queue, in the order for one claim.
    pub(super) fn order<'a, T>(&self, items: &'a [T]) -> Vec<&'a T> {
        let Some(weights) = &self.weights else {
            return items.iter().collect();
        };
        // Of exponential draws with these rates, each is the least in proportion to its weight.
        let draw = |weight: &u64| -fastrand::f64().ln() / *weight as f64;
        let mut drawn: Vec<_> = weights.iter().map(draw).zip(items).collect();
        drawn.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        drawn.into_iter().map(|(_, item)| item).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queue_comes_first_in_proportion_to_its_weight() {
        fastrand::seed(1);
        let queues = Queues::weighted([("a", 2), ("b", 1), ("a", 1)]);
        let firsts = (0..4_000)
            .filter(|_| queues.order(&queues.names)[0] == "a")
            .count();
        assert!((2_900..3_100).contains(&firsts), "{firsts}");
    }

    #[test]
    fn strict_order_keeps_the_first_of_a_repeated_name() {
        let queues = Queues::strict(["b", "a", "b"]);
        assert_eq!(queues.order(&queues.names), ["b", "a"]);
    }
}
