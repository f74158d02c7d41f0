use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::graph::{Barrier, TaskGraph};

fn list_prompts(text: &str) -> Vec<String> {
    let items = parse_document(text).unwrap().items;
    items.into_iter().filter(|item| !item.is_ticked).map(|item| item.prompt).collect()
}

fn build_barriers(text: &str) -> Vec<Barrier> {
    let document = parse_document(text).unwrap();
    Outline::new(text, &document).build_barriers(&document.items)
}

/// Returns the last letter of each task, with a space between the batches that can run together.
fn describe_batches(text: &str) -> String {
    let prompts = list_prompts(text);
    let tasks: Vec<Task> =
        (0..prompts.len()).map(|index| Task::new(index.to_string(), "-")).collect();
    let mut graph = TaskGraph::new(&tasks, &build_barriers(text), |_| false).unwrap();
    let mut batches = Vec::new();
    loop {
        let batch: Vec<usize> = std::iter::from_fn(|| graph.pop_ready()).collect();
        if batch.is_empty() {
            return batches.join(" ");
        }
        batch.iter().for_each(|&index| graph.finish_task(index, true));
        batches.push(
            batch.iter().filter_map(|&index| prompts[index].chars().last()).collect::<String>(),
        );
    }
}

#[test]
fn an_item_has_the_lines_below_it_and_code_and_comments_have_no_items() {
    let text = "# Plan\n\n- [ ] First\n  more\n\n  - [~] part\n- [X] Done\n  - [ ] Left\n- a note\n- [1] A source\n- [*](link)\n\n\
        ```\n- [ ] code\n```\n<!--\n- [ ] hidden\n-->\n\n1. [ ] Last\n";
    assert_eq!(list_prompts(text), ["First\nmore\n\n- [~] part", "Left", "Last"]);
}

#[test]
fn malformed_items_are_tasks() {
    for line in [
        "- [] b",
        "-[ ] b",
        "- [ ]b",
        "-\u{a0}[ ] b",
        "- [\u{a0}] b",
        "- [ ]\u{a0}b",
        "[ ] b",
        "• [ ] b",
        "☐ b",
        "2.[ ] b",
        r"- \[ \] b",
    ] {
        for above in
            ["- [ ] a\n", "- [ ] a\n\n## H\n    ", "- [ ] a\n<details>\n", "- [ ] a\n- [x] z\n"]
        {
            assert_eq!(
                list_prompts(&format!("{above}{line}\n\n- [ ] c\n")),
                ["a", "b", "c"],
                "{above}{line}"
            );
        }
    }
    assert_eq!(
        list_prompts("# H\n    - [ ] a\n      - [ ] part\n    - [x] z\n    - [ ] b"),
        ["a\n- [ ] part", "b"]
    );
}

#[test]
fn what_is_not_run_is_reported_with_its_line() {
    for (text, expected) in [
        ("- [ ] a\n- [~] b", "line 2: the checkbox [~]"),
        ("\n\n* [-] b", "line 3: the checkbox [-]"),
        ("- [ ] a\n```\n- [ ] b", "line 2: a code fence or comment is never closed"),
        ("<!--\n- [ ] b", "line 1: a code fence or comment is never closed"),
    ] {
        assert!(parse_document(text).unwrap_err().starts_with(expected), "{text}");
    }
    let warnings = parse_document("Use `[ ]`.\n\n| [ ] | a |\n\n- [ ]\n- [ ] b").unwrap().warnings;
    assert_eq!(
        warnings.iter().map(|warning| &warning[..7]).collect::<Vec<_>>(),
        ["line 3:", "line 5:"]
    );
}

#[test]
fn labels_and_parallel_markers_set_the_order() {
    for (text, expected) in [
        (
            "## Phase 1|- [ ] a|- [ ] b|## Phase 2|- [x] z|## 🎯 **Phase 3**|- [ ] c|## Final Phase|- [ ] d",
            "ab c d",
        ),
        ("## API|- [ ] a|## 2027 goals|- [ ] b|## 404 page|- [ ] c|## Task list|- [ ] d", "abcd"),
        ("## 1. A|- [ ] a|### Tests|- [ ] b|## Notes|- [ ] c|## 2. B|- [ ] d", "abc d"),
        ("## A|### Step 1|- [ ] a|### Step 2|- [ ] b|## B|### Step 1|- [ ] c", "ac b"),
        ("## A|### Task 1|- [ ] a|## B|### Task 2|- [ ] b|#### Task 3|- [ ] c", "a b c"),
        ("Part I|======|- [ ] a||Part II|======|- [ ] b", "a b"),
        ("**Phase 1**|- [ ] a||**Phase 2**|- [ ] b", "a b"),
        (
            "<details><summary>Step one</summary>|- [ ] a|</details>|<details><summary>Step two</summary>|- [ ] b",
            "a b",
        ),
        ("1. [ ] a|1. [x] z|1. [ ] b|1. [ ] c", "a b c"),
        ("- [ ] 1.1 a|- [ ] 1.2 b|- [ ] 3 retries c", "ac b"),
        ("1. Setup|   - [ ] a|   - [ ] b|2. [x] Build|   - [ ] c|3. [ ] d", "ab c d"),
        (
            "- [ ] a|- [ ] T2 [P] b|- [ ] [P] c|- [ ] d|## Tests|- [ ] [P] e|## Code|- [ ] [P] f",
            "a bc d e f",
        ),
        ("- [ ] `[P]` a|- [ ] List[P] b", "ab"),
        ("```|## Phase 1|```|- [ ] a|```|## Phase 2|```|- [ ] b", "ab"),
    ] {
        assert_eq!(describe_batches(&text.replace('|', "\n")), expected, "{text}");
    }
}

#[test]
fn the_context_has_the_enclosing_sections_only() {
    let text = "---\nkey: value\n---\n# Shop\nIntro\n<!-- hidden -->\n## Cart\nBefore\n- [x] z\n  detail\n- [ ] a\n\nAfter\n\n---\n## Mail\n- [ ] b\n";
    let outline = Outline::new(text, &parse_document(text).unwrap());
    assert_eq!(outline.get_context(1).join("|"), "# Shop\nIntro|## Cart\nBefore\nAfter");
    assert_eq!(outline.get_context(2).join("|"), "# Shop\nIntro|## Mail");
}

#[test]
fn ordering_is_linear_at_the_task_limit() {
    let build_phase = |number| format!("## Phase {number}\n{}", "- [ ] a\n".repeat(5000));
    for text in [
        build_phase(1) + &build_phase(2),
        "1. [ ] a\n".repeat(10_000),
        "## Step 1\n1. [ ] a\n".repeat(10_000),
    ] {
        let edge_count: usize = build_barriers(&text)
            .iter()
            .map(|barrier| barrier.earlier.len() + barrier.later.len())
            .sum();
        assert!((10_000..=20_000).contains(&edge_count), "{edge_count}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

    #[test]
    fn each_open_item_is_a_task(
        items in prop::collection::vec(("[a-zé日][a-z .*`é]{0,50}[a-z]", any::<bool>(), "([-*+]|1[.)]) ?", "\n{1,3}"), 1..6),
    ) {
        let text: String = items.iter().map(|(item, is_ticked, bullet, gap)| format!("{bullet}[{}] {item}{gap}", if *is_ticked { 'x' } else { ' ' })).collect();
        let expected: Vec<String> = items.into_iter().filter(|item| !item.1).map(|item| item.0).collect();
        prop_assert_eq!(list_prompts(&text), expected);
    }

    #[test]
    fn any_text_gives_an_error_or_an_order_that_reaches_every_task(
        text in r"(- |-|\[ \]|\[x\]|\[P\]| |  |\t|\n|\n|\n- \[ \] a|é|>|1\. |2\. |```|<!--|-->|#{1,2} Step [12]|---){0,24}",
    ) {
        if parse_document(&text).is_ok() {
            let prompts = list_prompts(&text);
            prop_assert!(prompts.iter().all(|prompt| !prompt.trim().is_empty()));
            prop_assert_eq!(describe_batches(&text).replace(' ', "").chars().count(), prompts.len());
        }
    }
}
