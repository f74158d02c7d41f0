//! Cofferdam's use of git: the user's [`Repository`], the [`PrivateRepo`] that a sandbox works in,
//! the [`Vault`] that brings work back, and the [`Landing`] that moves a branch.
//!
//! Once a sandbox has started, the host never runs git in its folder again: everything is asked of
//! the sandbox through a runner, and what comes back is checked. This crate knows no provider, no
//! agent and nothing of the loop. It is an implementation detail of `cofferdam`.
//!
//! ```
//! # tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
//! let refused = cofferdam_git::Repository::discover("/".as_ref()).await.unwrap_err();
//! assert_eq!(refused.kind, cofferdam_core::ErrorKind::Repository);
//! # });
//! ```

mod auto_commit;
mod branches;
mod build_scripts;
mod catch_up;
mod changes;
mod checkout;
mod checkout_update;
mod detached_checkout;
mod file_import;
mod filters;
mod git;
mod history;
mod hooks;
mod ignored_files;
mod index;
mod journal;
mod landing;
mod ledger;
mod lfs;
mod limits;
mod live;
mod lock;
mod merge;
mod object_cache;
mod obstructions;
mod oid;
mod pack_notes;
mod package_json;
mod packing;
mod part;
mod partial;
mod private;
mod protection;
mod quoting;
mod ref_update;
mod reinstatement;
mod replica;
mod repository;
mod rescue;
mod rollback;
mod saving;
mod script;
mod secret_scan;
mod settings;
mod shipment;
mod submodules;
mod survey;
mod tags;
mod transfer;
mod vault;

pub use auto_commit::{AutoCommit, Leftovers, MAX_AUTO_COMMIT_BYTES};
pub use git::users_environment;
pub use hooks::absent_hooks;
pub use landing::{Files, Landing, Refusal, Verdict};
pub use ledger::{Commit, Saved};
pub use limits::Limits;
pub use live::Agent;
pub use lock::Lock;
pub use object_cache::prune_object_caches;
pub use oid::Oid;
pub use private::{PrivateRepo, Resumed, Seed, follow_move, workspace_mount};
pub use protection::ProtectedPaths;
pub use replica::Objects;
pub use repository::{Head, Repository, version};
pub use saving::Secrets;
pub use secret_scan::{CommittedSecret, SecretScan};
pub use settings::Settings;
pub use shipment::Shipment;
pub use submodules::Submodules;
pub use vault::Vault;
