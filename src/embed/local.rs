//! Runs a BERT-style ONNX embedding model in this process, with mean pooling of the token vectors.

use std::{
    fmt::Display,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use parking_lot::Mutex;
use rayon::prelude::*;
use rten::{Model, ModelOptions};
use rten_tensor::{NdTensor, prelude::*};
use tokenizers::{EncodeOptions, Override, Tokenizer};

use super::{
    embedder_error, model_cache,
    models::{ModelProfile, TokenWindow, get_model_path},
};
use crate::{
    error::{Error, Result},
    text,
};

/// The character limit before tokenisation, so that a very large text is not tokenised in full. It is well
/// above the token limit.
const MAX_INPUT_CHARS: usize = 8000;
/// The number of tokens per inference call. Larger batches are no faster and use more memory.
const TARGET_BATCH_TOKENS: usize = 384;

/// A local model that is loaded on first use. A load error is not cached.
pub(super) struct LazyLocalModel {
    profile: &'static ModelProfile,
    /// The directory of the model files, or `None` for the cache directory of `profile`.
    directory: Option<PathBuf>,
    is_short_lived: bool,
    model: OnceLock<Box<LocalModel>>,
    load_lock: Mutex<()>,
}

impl LazyLocalModel {
    pub(crate) fn new(profile: &'static ModelProfile, config: &super::EmbedderConfig) -> Self {
        Self {
            profile,
            directory: config.directory.clone(),
            is_short_lived: config.is_short_lived,
            model: OnceLock::new(),
            load_lock: Mutex::new(()),
        }
    }

    pub(crate) fn load_model(&self) -> Result<()> {
        self.get_or_load().map(drop)
    }

    pub(crate) fn embed_texts(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        self.get_or_load()?.embed_texts(texts)
    }

    /// Verifies the checksums of the model files, unless the configuration specifies their directory.
    pub(crate) fn verify_checksums(&self) -> Result<()> {
        if self.directory.is_none() { model_cache::verify_checksums(self.profile) } else { Ok(()) }
    }

    fn get_or_load(&self) -> Result<&LocalModel> {
        let _guard = self.load_lock.lock();
        if let Some(model) = self.model.get() {
            return Ok(model);
        }
        let directory =
            self.directory.clone().map_or_else(|| model_cache::ensure_model_cached(self.profile), Ok)?;
        let model = LocalModel::from_directory(&directory, self.profile.token_window, self.is_short_lived)?;
        Ok(self.model.get_or_init(|| Box::new(model)))
    }
}

struct LocalModel {
    model: Model,
    tokenizer: Tokenizer,
    token_window: TokenWindow,
}

impl LocalModel {
    fn from_directory(directory: &Path, token_window: TokenWindow, is_short_lived: bool) -> Result<Self> {
        let load_error = |file: &Path, error: &dyn Display| {
            embedder_error(format!(
                "{} cannot be loaded ({error}); replace it, or run `afresh doctor`",
                file.display()
            ))
        };
        let (model, tokenizer) = (get_model_path(directory), directory.join("tokenizer.json"));
        let (model, tokenizer) = rayon::join(
            || {
                ModelOptions::with_all_ops()
                    .prepack_weights(!is_short_lived)
                    .load_file(&model)
                    .map_err(|e| load_error(&model, &e))
            },
            || tokenizers::from_file(&tokenizer).map_err(|e| load_error(&tokenizer, &e)),
        );
        tracing::debug!(directory = %directory.display(), "loaded the embedding model");
        Ok(Self { model: model?, tokenizer: tokenizer?, token_window })
    }

    /// Returns one vector per text. Only texts with equal token counts share a batch, so there is no padding
    /// and no vector depends on the other texts.
    fn embed_texts(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        let tokens = texts.iter().map(|text| self.tokenize_text(text)).collect::<Result<Vec<_>>>()?;
        let mut order: Vec<usize> = (0..texts.len()).collect();
        order.sort_by_key(|&i| tokens[i].len());
        let batches: Vec<&[usize]> = order
            .chunk_by(|&a, &b| tokens[a].len() == tokens[b].len())
            .flat_map(|same_length| {
                same_length.chunks(TARGET_BATCH_TOKENS.div_ceil(tokens[same_length[0]].len().max(1)))
            })
            .collect();
        let embed_batch = |batch: &&[usize]| {
            self.run_batch(batch.len(), batch.iter().flat_map(|&i| &tokens[i]).copied().collect())
        };
        let batch_vectors =
            rten::thread_pool().run(|| batches.par_iter().map(embed_batch).collect::<Result<Vec<_>>>())?;
        let mut vectors = vec![Vec::new(); texts.len()];
        for (i, vector) in order.into_iter().zip(batch_vectors.into_iter().flatten()) {
            vectors[i] = vector;
        }
        Ok(vectors)
    }

    fn tokenize_text(&self, text: &str) -> Result<Vec<i32>> {
        let mut options = EncodeOptions::default();
        (options.padding, options.truncation) = (Override::Off, Override::Off);
        let encoded = self
            .tokenizer
            .encode(&*text::truncate_middle(text, MAX_INPUT_CHARS), &options)
            .wait()
            .map_err(inference_error)?;
        let mut ids: Vec<i32> = encoded.iter().flat_map(|e| e.ids()).map(|id| id.cast_signed()).collect();
        let TokenWindow { head_tokens, tail_tokens } = self.token_window;
        if ids.len() > head_tokens + tail_tokens {
            ids.drain(head_tokens..ids.len() - tail_tokens);
        }
        Ok(ids)
    }

    fn run_batch(&self, text_count: usize, ids: Vec<i32>) -> Result<Vec<Vec<f32>>> {
        let shape = [text_count, ids.len() / text_count];
        let inputs = [
            ("input_ids", NdTensor::from_data(shape, ids)),
            ("attention_mask", NdTensor::full(shape, 1)),
            ("token_type_ids", NdTensor::full(shape, 0)),
        ];
        let inputs =
            inputs.into_iter().filter_map(|(name, data)| Some((self.model.find_node(name)?, data.into())));
        let output = self.model.node_id("last_hidden_state").map_err(inference_error)?;
        let [states] = self.model.run_n(inputs.collect(), [output], None).map_err(inference_error)?;
        let states: NdTensor<f32, 3> = states.try_into().map_err(inference_error)?;
        let dimension = states.size(2);
        let sum_token_vectors = |token_vectors: &[f32]| {
            (0..dimension).map(|i| token_vectors[i..].iter().step_by(dimension).sum()).collect()
        };
        Ok(states.into_data().chunks(shape[1] * dimension).map(sum_token_vectors).collect())
    }
}

fn inference_error(error: impl Display) -> Error {
    embedder_error(format!(
        "the embedding model failed ({error}); it must be a BERT-style sentence model in ONNX form"
    ))
}
