//! Authorization: the role and the projects that a caller is granted.

use super::{ApiRequest, MemoryService};
use crate::{
    admission,
    engine::{ListNotesRequest, operations::run_task::RunTaskRequest},
    error::{Error, ErrorCode, Result},
    record::{ApiKey, ApiKeyRole, NoteKind},
};

/// A caller's permissions, from its API key or, if no key is required, unrestricted.
#[derive(Clone, Debug)]
pub(crate) struct AccessGrant {
    /// Name of the API key.
    pub key: Option<String>,
    /// The caller's role.
    pub role: ApiKeyRole,
    /// Projects that the caller can access. Empty means every project.
    pub projects: Vec<String>,
}

impl From<&ApiKey> for AccessGrant {
    fn from(key: &ApiKey) -> Self {
        Self { key: Some(key.name.clone()), role: key.role, projects: key.projects.clone() }
    }
}

impl AccessGrant {
    /// The admin role in every project, as held by the store's owner.
    pub(crate) const UNRESTRICTED: Self = Self { key: None, role: ApiKeyRole::Admin, projects: Vec::new() };

    /// Returns `requested` if it is allowed, and an error if it is not. Without `requested`, returns the
    /// configured project if it is allowed, or else the key's first project.
    pub(crate) fn resolve_project(
        &self,
        service: &dyn MemoryService,
        requested: Option<&str>,
    ) -> Result<String> {
        let Some(name) = requested else {
            let default_project = service.get_info().default_project;
            let first_project = self.projects.first().filter(|_| !self.allows_project(default_project));
            return Ok(first_project.map_or(default_project, String::as_str).to_owned());
        };
        admission::validate_name("project", name)?;
        let build_message = || {
            format!(
                "this API key cannot access the requested project; its projects are: {}",
                self.projects.join(", ")
            )
        };
        self.allows_project(name)
            .then(|| name.to_owned())
            .ok_or_else(|| Error::new(ErrorCode::Forbidden, build_message()))
    }

    fn allows_project(&self, project: &str) -> bool {
        self.projects.is_empty() || self.projects.iter().any(|allowed| allowed == project)
    }

    /// Fails if the caller's role is lower than `role`.
    pub(crate) fn require_role(&self, role: ApiKeyRole) -> Result<()> {
        let build_message = || {
            format!("this request requires a key with the role {role}, but the key's role is {}", self.role)
        };
        (self.role >= role).then_some(()).ok_or_else(|| Error::new(ErrorCode::Forbidden, build_message()))
    }

    /// Fails if the caller's role does not permit `request`. Otherwise returns it with the key's name or
    /// projects filled in.
    pub(crate) fn authorize_request(
        &self,
        mut request: ApiRequest,
        service: &dyn MemoryService,
        project: &str,
    ) -> Result<ApiRequest> {
        self.check_role(&request, service, project)?;
        match &mut request {
            ApiRequest::AddNote(add) => add.key_name.clone_from(&self.key),
            ApiRequest::EditNote(edit) => edit.key_name.clone_from(&self.key),
            ApiRequest::Forget(forget) => forget.visible_projects.clone_from(&self.projects),
            _ => {}
        }
        Ok(request)
    }

    fn check_role(&self, request: &ApiRequest, service: &dyn MemoryService, project: &str) -> Result<()> {
        let is_constitution = |id: &str| -> Result<bool> {
            let constitution = ListNotesRequest { kind: Some(NoteKind::Constitution), expired: true };
            Ok(service.call(project, constitution)?.notes.iter().any(|note| note.id == id))
        };
        self.require_role(match request {
            ApiRequest::Begin(begin) | ApiRequest::RunTask(RunTaskRequest(begin)) if begin.preview => {
                ApiKeyRole::Read
            }
            ApiRequest::NextSteps(request) if request.run.is_some() => ApiKeyRole::Write,
            ApiRequest::AddNote(note) if note.kind == NoteKind::Constitution => ApiKeyRole::Admin,
            ApiRequest::EditNote(edit) if self.role == ApiKeyRole::Write && is_constitution(&edit.note)? => {
                ApiKeyRole::Admin
            }
            ApiRequest::RemoveNote(remove)
                if self.role == ApiKeyRole::Write && is_constitution(&remove.note)? =>
            {
                ApiKeyRole::Admin
            }
            other => other.get_default_role(),
        })
    }
}
