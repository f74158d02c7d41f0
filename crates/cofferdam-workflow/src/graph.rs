//! The dependencies between a backlog's tasks, and which tasks are ready to start.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use cofferdam::Result;

use crate::task::{title_of, validate_task_count};
use crate::{Task, refuse};

/// Makes each task at the indexes `later` wait for all those at `earlier`.
///
/// It is one node of the graph, so it costs an edge for each task, not for each pair of tasks.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Barrier {
    pub(crate) earlier: Range<usize>,
    pub(crate) later: Range<usize>,
}

impl Barrier {
    /// Returns the barriers that make `groups` run one after another.
    pub(crate) fn chain(groups: impl Iterator<Item = Range<usize>>) -> Vec<Self> {
        let groups: Vec<_> = groups.filter(|group| !group.is_empty()).collect();
        groups
            .array_windows()
            .map(|[earlier, later]| Self { earlier: earlier.clone(), later: later.clone() })
            .collect()
    }
}

/// An acyclic graph whose nodes are the tasks, by index, followed by the barriers.
pub(crate) struct TaskGraph {
    task_count: usize,
    /// For each node, the nodes that wait for it.
    dependents: Vec<Vec<usize>>,
    /// For each node, the number of unfinished nodes that it waits for.
    pending_counts: Vec<usize>,
    /// For each node, a task that it waits for and that finished without being done.
    blockers: Vec<Option<usize>>,
    ready: BTreeSet<usize>,
}

impl TaskGraph {
    /// Validates `tasks`, and links them by their `after` and by `barriers`. An `after` may name a task that is
    /// not in `tasks` if `was_done` holds for its id.
    pub(crate) fn new(
        tasks: &[Task],
        barriers: &[Barrier],
        was_done: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let mut dependents = link_explicit_dependencies(tasks, was_done)?;
        if let Some(cycle) = find_cycle(&dependents) {
            let ids: Vec<&str> = cycle.iter().map(|&index| &*tasks[index].id).collect();
            return refuse(
                format!("these tasks wait for each other: {}", ids.join(" after ")),
                "break the circle: take one of them out of an `after`",
            );
        }
        // A barrier only points forwards, and no list has both barriers and `after`, so it adds no cycle.
        for Barrier { earlier, later } in barriers {
            let barrier_node = dependents.len();
            dependents[earlier.clone()].iter_mut().for_each(|nodes| nodes.push(barrier_node));
            dependents.push(later.clone().collect());
        }
        let pending_counts = count_dependencies(&dependents);
        Ok(Self {
            task_count: tasks.len(),
            ready: (0..tasks.len()).filter(|&index| pending_counts[index] == 0).collect(),
            blockers: vec![None; dependents.len()],
            dependents,
            pending_counts,
        })
    }

    /// Takes the index of the first task whose dependencies have all finished.
    pub(crate) fn pop_ready(&mut self) -> Option<usize> {
        self.ready.pop_first()
    }

    /// Returns the index of a task that keeps the one at `task_index` from starting, because it is not done.
    pub(crate) fn get_blocker(&self, task_index: usize) -> Option<usize> {
        self.blockers[task_index]
    }

    /// Records that the task at `task_index` has finished, and whether it `is_done`.
    pub(crate) fn finish_task(&mut self, task_index: usize, is_done: bool) {
        let own_blocker = (!is_done).then_some(task_index);
        for node in std::mem::take(&mut self.dependents[task_index]) {
            // A sequence stops at its first unfinished task, even if a later one was done by an earlier backlog.
            let inherited_blocker = self.blockers[task_index].filter(|_| node >= self.task_count);
            self.release_node(node, inherited_blocker.or(own_blocker));
        }
    }

    fn release_node(&mut self, node: usize, blocker: Option<usize>) {
        self.blockers[node] = self.blockers[node].or(blocker);
        self.pending_counts[node] -= 1;
        if self.pending_counts[node] > 0 {
            return;
        }
        if node < self.task_count {
            self.ready.insert(node);
            return;
        }
        for task_index in std::mem::take(&mut self.dependents[node]) {
            self.release_node(task_index, self.blockers[node]);
        }
    }
}

/// Returns, for each task, the indexes of the tasks whose `after` names it.
fn link_explicit_dependencies(
    tasks: &[Task],
    was_done: impl Fn(&str) -> bool,
) -> Result<Vec<Vec<usize>>> {
    validate_task_count(tasks.len())?;
    // Ids are case-insensitive, as branches are on macOS.
    let mut indexes = HashMap::new();
    for (index, task) in tasks.iter().enumerate() {
        task.validate()?;
        if indexes.insert(task.id.to_lowercase(), index).is_some() {
            return refuse(format!("two tasks have the id {}", task.id), "give each its own");
        }
    }
    let mut dependents = vec![Vec::new(); tasks.len()];
    for (index, task) in tasks.iter().enumerate() {
        for id in &task.after {
            match indexes.get(&id.to_lowercase()) {
                Some(&earlier) => dependents[earlier].push(index),
                None if Task::new(id, "-").validate().is_ok() && was_done(id) => {}
                None => {
                    return refuse(
                        format!(
                            "task {} comes after {:?}, and there is no such task",
                            task.id,
                            title_of(id)
                        ),
                        "correct its `after`",
                    );
                }
            }
        }
    }
    Ok(dependents)
}

fn count_dependencies(dependents: &[Vec<usize>]) -> Vec<usize> {
    let mut counts = vec![0; dependents.len()];
    dependents.iter().flatten().for_each(|&node| counts[node] += 1);
    counts
}

/// Returns one cycle, whose first node is also its last.
fn find_cycle(dependents: &[Vec<usize>]) -> Option<Vec<usize>> {
    let mut counts = count_dependencies(dependents);
    let mut ready: Vec<usize> = (0..counts.len()).filter(|&node| counts[node] == 0).collect();
    while let Some(node) = ready.pop() {
        for &dependent in &dependents[node] {
            counts[dependent] -= 1;
            ready.extend((counts[dependent] == 0).then_some(dependent));
        }
    }
    // Each remaining node waits for another remaining node, so following those edges reaches a cycle.
    let remaining = (0..counts.len()).filter(|&node| counts[node] > 0);
    let dependency_of: BTreeMap<usize, usize> = remaining
        .flat_map(|node| dependents[node].iter().map(move |&dependent| (dependent, node)))
        .collect();
    let walk_from =
        |start| std::iter::successors(Some(start), |node| dependency_of.get(node).copied());
    let first = walk_from(*dependency_of.keys().next()?).nth(counts.len())?;
    let rest = walk_from(first).skip(1).take_while(|&node| node != first);
    Some([first].into_iter().chain(rest).chain([first]).collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_cycle_is_found_just_when_there_is_one(edges in prop::collection::vec((0..6usize, 0..6usize), 0..8)) {
            let mut dependents = vec![Vec::new(); 6];
            edges.iter().for_each(|&(earlier, later)| dependents[earlier].push(later));
            let follow_edges = |nodes: BTreeSet<usize>, _| nodes.iter().flat_map(|&node| dependents[node].clone()).collect();
            let has_endless_path = !(0..6).fold((0..6).collect(), follow_edges).is_empty();
            let cycle = find_cycle(&dependents);
            prop_assert_eq!(cycle.is_some(), has_endless_path);
            prop_assert!(cycle.unwrap_or_default().windows(2).all(|pair| edges.contains(&(pair[1], pair[0]))));
        }
    }
}
