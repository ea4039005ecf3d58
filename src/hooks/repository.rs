//! The repository that an agent works in. It determines the project name and the relative paths in records.

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use crate::record::ApiKey;

/// A git repository, or a plain directory outside any repository.
pub(crate) struct GitRepository {
    /// The top-level directory.
    pub root: PathBuf,
}

impl GitRepository {
    /// Returns the repository that contains `directory`, or `directory` itself if there is none.
    pub(crate) fn discover(directory: &Path) -> Self {
        let directory =
            std::path::absolute(directory).as_deref().unwrap_or(directory).components().collect::<PathBuf>();
        Self {
            root: directory
                .ancestors()
                .find(|directory| directory.join(".git").exists())
                .unwrap_or(&directory)
                .to_owned(),
        }
    }

    /// Returns the project name: the normalized `origin` URL, which all clones share, or else the root path.
    pub(crate) fn get_project_name(&self) -> String {
        let mut git = Command::new("git");
        git.arg("-C").arg(&self.root).args(["config", "--local", "remote.origin.url"]).stdin(Stdio::null());
        let origin = git.output().ok().and_then(|output| String::from_utf8(output.stdout).ok());
        origin.as_deref().and_then(normalize_remote_url).unwrap_or_else(|| self.root.display().to_string())
    }

    /// Returns a hash of the host name, user id and root path, which identifies this checkout without
    /// revealing them.
    pub(super) fn compute_checkout_id(&self) -> String {
        let (system, user) = (rustix::system::uname(), rustix::process::getuid().as_raw());
        let root = self.root.canonicalize().unwrap_or_else(|_| self.root.clone());
        ApiKey::hash_secret(&format!("{:?} {user} {}", system.nodename(), root.display()))[..12].to_owned()
    }

    /// Strips the root prefix from paths in `text`, so that they are the same in every clone.
    pub(super) fn relativize_paths(&self, text: &str) -> String {
        let (root, mut output, mut start) = (format!("{}/", self.root.display()), String::new(), 0);
        for (index, _) in text.match_indices(&root) {
            if !text[..index].ends_with(|c: char| c.is_alphanumeric() || "/._-~".contains(c)) && root != "//"
            {
                output.push_str(&text[start..index]);
                start = index + root.len();
            }
        }
        output + &text[start..]
    }
}

/// Returns `HOST/PATH` in lower case, without the scheme, port or credentials.
fn normalize_remote_url(url: &str) -> Option<String> {
    let url = url.trim();
    let (has_scheme, rest) = url.split_once("://").map_or((false, url), |(_, rest)| (true, rest));
    let rest = rest.rsplit('@').next()?;
    let (host, path) = rest.split_once(if has_scheme { '/' } else { ':' })?;
    let (host, path) = (host.split(':').next()?, path.trim_matches('/').trim_end_matches(".git"));
    (!host.is_empty()).then(|| format!("{host}/{path}").to_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn relativize_paths_changes_only_paths_starting_at_root() {
        let repository = GitRepository { root: "/app".into() };
        let text = "/app/src/app/page.tsx, '/app/a' and https://shop.example/app/login";
        assert_eq!(
            repository.relativize_paths(text),
            "src/app/page.tsx, 'a' and https://shop.example/app/login"
        );
    }

    #[test]
    fn normalize_remote_url_gives_one_name_without_credentials() {
        for url in [
            "git@git.example:Team/Shop.git\n",
            "https://git.example/team/shop",
            "https://me:hun@ter2@git.example/team/shop.git/",
            "ssh://git@git.example:2222/team/shop.git",
        ] {
            assert_eq!(normalize_remote_url(url).as_deref(), Some("git.example/team/shop"), "{url}");
        }
        assert_eq!(["", "../shop", "file:///srv/shop"].map(normalize_remote_url), [None, None, None]);
    }
}
