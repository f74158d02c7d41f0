//! Every provider passes the one suite.

mod none {
    cofferdam_testkit::conformance_suite!(cofferdam_native::NoSandbox::new());
}

mod native {
    cofferdam_testkit::conformance_suite!(
        #[ignore = "needs bubblewrap: cargo xtask test"]
        cofferdam_native::Native::new()
    );
}

mod docker {
    cofferdam_testkit::conformance_suite!(
        #[ignore = "needs Docker: cargo xtask test"]
        crate::support::Sandbox::Docker.provider()
    );
}

mod podman {
    cofferdam_testkit::conformance_suite!(
        #[ignore = "needs Podman: cargo xtask test"]
        crate::support::Sandbox::Podman.provider()
    );
}

mod remote {
    cofferdam_testkit::conformance_suite!(
        #[ignore = "needs the lab: cargo xtask test"]
        crate::support::Sandbox::Remote.provider()
    );
}

mod ssh {
    cofferdam_testkit::conformance_suite!(
        #[ignore = "needs the lab: cargo xtask test"]
        crate::support::Sandbox::Ssh.provider()
    );
}

mod kubernetes {
    cofferdam_testkit::conformance_suite!(
        #[ignore = "needs the lab: cargo xtask test"]
        crate::support::Sandbox::Kubernetes.provider()
    );
}

mod exec {
    cofferdam_testkit::conformance_suite!(
        #[ignore = "needs the lab: cargo xtask test"]
        crate::support::Sandbox::Exec.provider()
    );
}
