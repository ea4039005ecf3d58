//! A disk cache of the default embedder's embeddings, so that each text is embedded once.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::ErrorKind,
    ops::Index,
    path::{Path, PathBuf},
};

use afresh::{internals::Embedder, record::QuantizedVector};

use crate::EvalResult;

/// Embeddings by text. Indexing with an unknown text panics.
#[derive(Default)]
pub struct EmbeddingMap(BTreeMap<String, QuantizedVector>);

impl EmbeddingMap {
    /// Iterates over the texts and their embeddings.
    pub fn iter(&self) -> impl Iterator<Item = (&String, &QuantizedVector)> {
        self.0.iter()
    }
}

impl Index<&str> for EmbeddingMap {
    type Output = QuantizedVector;

    fn index(&self, text: &str) -> &QuantizedVector {
        &self.0[text]
    }
}

#[cfg(test)]
impl EmbeddingMap {
    /// Creates two-dimensional unit vectors from pairs of a text and an angle in degrees.
    pub fn from_angles(texts: &[(&str, f32)]) -> Self {
        let vector = |angle: f32| QuantizedVector::new(&[angle.cos(), angle.sin()]).unwrap();
        Self(texts.iter().map(|&(text, angle)| (text.to_owned(), vector(angle.to_radians()))).collect())
    }
}

/// All embeddings computed so far, backed by one file per embedder.
pub struct EmbeddingCache {
    path: PathBuf,
    embedder: Embedder,
    codes: BTreeMap<String, Vec<i8>>,
}

impl EmbeddingCache {
    /// Opens the cache in `directory`, or by default in the user's cache directory. The cache file need not
    /// exist.
    pub fn open(directory: Option<&Path>) -> EvalResult<Self> {
        let directory =
            directory.map(Path::to_owned).or_else(|| Some(dirs::cache_dir()?.join("afresh-eval")));
        let directory = directory.ok_or("cannot determine the user's cache directory; pass --cache")?;
        let embedder = Embedder::new(&Default::default())?;
        let path = directory.join(embedder.name().replace(|c: char| !c.is_alphanumeric(), "-") + ".vectors");
        let codes = match fs::read(&path) {
            Ok(bytes) => postcard::from_bytes(&bytes).map_err(|error| {
                format!("{}: {error}; delete the file to recompute the embeddings", path.display())
            })?,
            Err(error) if error.kind() == ErrorKind::NotFound => BTreeMap::new(),
            Err(error) => return Err(format!("{}: {error}; choose another --cache", path.display()).into()),
        };
        Ok(Self { path, embedder, codes })
    }

    /// Returns the embeddings of `texts`, computing and saving those that are not cached.
    pub fn get_or_embed<'a>(&mut self, texts: impl IntoIterator<Item = &'a str>) -> EvalResult<EmbeddingMap> {
        let texts = BTreeSet::from_iter(texts);
        let missing_texts: Vec<_> =
            texts.iter().copied().filter(|&text| !self.codes.contains_key(text)).collect();
        if !missing_texts.is_empty() {
            eprintln!("embedding {} texts into {}", missing_texts.len(), self.path.display());
            let embedded = missing_texts.iter().zip(self.embedder.embed_texts(&missing_texts)?);
            self.codes.extend(embedded.map(|(&text, vector)| (text.to_owned(), vector.codes().to_vec())));
            self.save()
                .map_err(|error| format!("{}: {error}; choose another --cache", self.path.display()))?;
        }
        let entry =
            |text: &str| (text.to_owned(), QuantizedVector::from_codes(self.codes[text].as_slice().into()));
        Ok(EmbeddingMap(texts.into_iter().map(entry).collect()))
    }

    fn save(&self) -> EvalResult<()> {
        let directory = self.path.parent().unwrap_or(&self.path);
        fs::create_dir_all(directory)?;
        let temporary_file = tempfile::NamedTempFile::new_in(directory)?;
        fs::write(&temporary_file, postcard::to_stdvec(&self.codes)?)?;
        temporary_file.persist(&self.path)?;
        Ok(())
    }
}
