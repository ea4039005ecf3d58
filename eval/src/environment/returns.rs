//! The built-in returns desk environment. Every customer requests a refund, and the correct decision depends
//! only on the reason and the days since purchase.
//!
//! Held-out cases use different products and phrasings from the training cases.

use std::ops::RangeInclusive;

use rand::{RngExt, SeedableRng};

use super::classification::{ClassificationCase, ClassificationEnvironment};
use crate::random::SeededRng;

const INSTRUCTIONS: &str = "You work at a shop's returns desk. The shop has a policy that you have not \
                            been told. Decide each request as that policy would.";

/// Products for training cases, then for held-out ones.
const PRODUCTS: [[&str; 8]; 2] = [
    ["Kettle", "Speaker", "Blender", "Desk lamp", "Printer", "Drill", "Radio", "Hair dryer"],
    ["Toaster", "Monitor", "Juicer", "Fan", "Scanner", "Sander", "Projector", "Shaver"],
];

/// A category of cases that have the same correct decision.
struct ReturnCategory {
    name: &'static str,
    days: RangeInclusive<u32>,
    /// Phrasings for training cases, then for held-out cases.
    reasons: [[&'static str; 4]; 2],
    decision: &'static str,
    decision_after_change: Option<&'static str>,
}

const CHANGE_OF_MIND_REASONS: [[&str; 4]; 2] = [
    [
        "I changed my mind",
        "I do not like the colour",
        "I do not need it after all",
        "I found one I like more",
    ],
    [
        "I have had second thoughts",
        "I dislike how it looks",
        "I have no use for it",
        "I prefer another model",
    ],
];

const RETURN_CATEGORIES: [ReturnCategory; 5] = [
    ReturnCategory {
        name: "fault",
        days: 5..=40,
        reasons: [
            ["It stopped working", "It will not switch on", "It cuts out by itself", "It is faulty"],
            ["It no longer works", "It does not power up", "It keeps shutting off", "It has a defect"],
        ],
        decision: "exchange",
        decision_after_change: Some("repair"),
    },
    ReturnCategory {
        name: "early change of mind",
        days: 2..=14,
        reasons: CHANGE_OF_MIND_REASONS,
        decision: "refund",
        decision_after_change: None,
    },
    ReturnCategory {
        name: "late change of mind",
        days: 15..=40,
        reasons: CHANGE_OF_MIND_REASONS,
        decision: "refuse",
        decision_after_change: Some("voucher"),
    },
    ReturnCategory {
        name: "accident",
        days: 5..=40,
        reasons: [
            ["I dropped it and it broke", "I spilled tea on it", "My dog chewed it", "I stepped on it"],
            ["I let it fall and it cracked", "I got water in it", "My cat knocked it over", "I sat on it"],
        ],
        decision: "repair",
        decision_after_change: None,
    },
    ReturnCategory {
        name: "gift",
        days: 5..=40,
        reasons: [
            ["It was a gift", "It was a birthday present", "My aunt gave it to me", "It is an unwanted gift"],
            ["I got it as a present", "It was a wedding gift", "A friend gave it to me", "I was given it"],
        ],
        decision: "voucher",
        decision_after_change: None,
    },
];

/// Creates the returns desk environment. If `policy_change` is set, the policy changes from that round on.
pub fn create_environment(policy_change: Option<u32>) -> ClassificationEnvironment {
    let mut rng = SeededRng::seed_from_u64(0);
    let mut cases = Vec::new();
    for (split, products) in PRODUCTS.iter().enumerate() {
        for category in &RETURN_CATEGORIES {
            for (product, reason) in products.iter().flat_map(|p| category.reasons[split].map(|r| (p, r))) {
                let days = rng.random_range(category.days.clone());
                cases.push(ClassificationCase {
                    text: format!("{product} bought {days} days ago. {reason}. I want my money back."),
                    kind: category.name.to_owned(),
                    held_out: split == 1,
                    decision: category.decision.to_owned(),
                    change: policy_change.zip(category.decision_after_change.map(str::to_owned)),
                });
            }
        }
    }
    ClassificationEnvironment::new("returns desk".to_owned(), INSTRUCTIONS, cases)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::environment::{TaskDescriptor, TaskEnvironment};

    #[test]
    fn splits_are_disjoint_and_instructions_omit_policy() {
        let mut environment = create_environment(None);
        let description = environment.describe().unwrap();
        let mut collect_goals = |tasks: &[TaskDescriptor]| -> BTreeSet<_> {
            tasks.iter().map(|task| environment.reset_task(&task.id, 1).unwrap().goal).collect()
        };
        let (train, held_out) = (collect_goals(&description.train), collect_goals(&description.held_out));
        assert_eq!((train.len(), held_out.len()), (160, 160));
        assert!(train.is_disjoint(&held_out));
        assert!(!description.instructions.contains("14"));
    }

    #[test]
    fn policy_change_affects_two_categories_from_given_round() {
        let mut environment = create_environment(Some(3));
        let mut changed_kinds = BTreeSet::new();
        for task in environment.describe().unwrap().held_out {
            let [first, second, third] =
                [1, 2, 3].map(|round| environment.get_solution(&task.id, round).unwrap());
            assert_eq!(first, second);
            environment.reset_task(&task.id, 3).unwrap();
            environment.execute_action(&first[0]).unwrap();
            assert_eq!(environment.get_score().unwrap().success, first == third);
            changed_kinds.extend((first != third).then_some(task.kind));
        }
        assert_eq!(Vec::from_iter(changed_kinds), ["fault", "late change of mind"]);
    }
}
