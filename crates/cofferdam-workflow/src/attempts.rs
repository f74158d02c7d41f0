//! Several tries at one task, side by side, of which the best lands.

use cofferdam::{Outcome, Stop};
use futures_util::future::join_all;

use crate::line::{Aim, Line};
use crate::{Attempt, TaskReport};

pub(crate) async fn compete(lines: &[Line<'_>], aim: Aim) -> TaskReport {
    for line in lines {
        if line.has_landed().await {
            return line.work(aim).await;
        }
    }
    // Each closes its sandbox, so there may be more of them than there is room for.
    let mut reports = join_all(lines.iter().map(|line| line.work(Aim::Pass))).await;
    let attempts =
        join_all(lines.iter().zip(&reports).map(|(line, report)| measure(line, report))).await;
    let order = ranking(&attempts);
    let mut chosen = order[0];
    for place in order.into_iter().filter(|_| aim == Aim::Land) {
        if reports[place].outcome != Outcome::Landed {
            break;
        }
        (reports[place], chosen) = (lines[place].work(Aim::Land).await, place);
        // Any other obstacle would be the next one's too.
        if !matches!(reports[place].stop, Stop::Conflict | Stop::CheckFailed) {
            break;
        }
    }
    TaskReport { attempts, ..reports.swap_remove(chosen) }
}

async fn measure(line: &Line<'_>, report: &TaskReport) -> Attempt {
    let files =
        async { Some(line.run().ok()??.diff().await.ok()?.files) }.await.unwrap_or_default();
    Attempt {
        agent: line.contender.name.clone(),
        id: report.id.clone(),
        branch: report.branch.clone(),
        passed: report.has_passed(),
        stop: report.stop,
        cost: report.cost(),
        duration_ms: report.iterations.iter().map(|it| it.duration_ms).sum(),
        changed_lines: files
            .iter()
            .map(|file| (file.added.unwrap_or(0) + file.deleted.unwrap_or(0)).max(1))
            .sum(),
    }
}

/// The places of the attempts, best first. Among those that passed with some change, that is by the
/// product of cost, time and size, so that half as much of one is worth half as much of another.
fn ranking(attempts: &[Attempt]) -> Vec<usize> {
    let are_priced =
        attempts.iter().filter(|it| it.passed).all(|it| it.cost.is_some_and(|cost| cost > 0.0));
    let key = |it: &Attempt| {
        // Below a second, time is only noise.
        let seconds = it.duration_ms.max(1000) as f64 / 1000.0;
        let burden =
            it.cost.filter(|_| are_priced).unwrap_or(1.0) * seconds * it.changed_lines as f64;
        // Doing nothing is checked by nothing, and must not hide that the others failed.
        (it.changed_lines == 0, !it.passed, burden)
    };
    let mut order: Vec<usize> = (0..attempts.len()).collect();
    order.sort_by(|&a, &b| {
        key(&attempts[a]).partial_cmp(&key(&attempts[b])).unwrap_or(std::cmp::Ordering::Equal)
    });
    order
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(attempts: &[(bool, Option<f64>, u64, u64)]) -> Vec<usize> {
        let attempt =
            |&(passed, cost, seconds, changed_lines): &(bool, Option<f64>, u64, u64)| Attempt {
                agent: String::new(),
                id: None,
                branch: None,
                passed,
                stop: Stop::Completed,
                cost,
                duration_ms: seconds * 1000,
                changed_lines,
            };
        ranking(&attempts.iter().map(attempt).collect::<Vec<_>>())
    }

    #[test]
    fn doing_something_comes_first_then_passing_then_cost_time_and_size_together() {
        let (failed, idle) = ((false, Some(0.1), 1, 1), (true, Some(0.1), 1, 0));
        assert_eq!(
            order(&[failed, idle, (true, Some(4.0), 10, 10), (true, Some(1.0), 15, 20)]),
            [3, 2, 0, 1]
        );
        // A cost that not all report is left out.
        assert_eq!(order(&[(true, None, 10, 10), (true, Some(9.0), 10, 9)]), [1, 0]);
    }
}
