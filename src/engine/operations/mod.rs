//! One file per operation, with its request type, its response type and its [`Engine`](super::Engine) method.

pub(crate) mod api_keys;
pub(crate) mod audit;
pub(crate) mod begin;
pub(crate) mod check_action;
pub(crate) mod dead_ends;
pub(crate) mod explain;
pub(crate) mod finish;
pub(crate) mod forget;
pub(crate) mod judge;
pub(crate) mod list;
pub(crate) mod maintenance;
pub(crate) mod next_steps;
pub(crate) mod notes;
pub(crate) mod outcome;
pub(crate) mod record;
pub(crate) mod report;
pub(crate) mod retract;
pub(crate) mod run_task;
pub(crate) mod search;
pub(crate) mod show;
pub(crate) mod stats;
pub(crate) mod trace;
