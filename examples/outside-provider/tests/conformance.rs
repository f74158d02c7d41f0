//! `cargo xtask test` runs this with Docker's command, which nerdctl's follows.

cofferdam_testkit::conformance_suite!(cofferdam_nerdctl::Nerdctl::new(
    "docker",
    "cofferdam-test-base"
));
