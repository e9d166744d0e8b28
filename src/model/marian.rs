//! Marian's tokenizer. A model of several target languages is told which by a tag such as `>>deu<<`.

use foldhash::HashMap;

use super::files::ModelFiles;
use super::pieces::{SentencePieces, Side};
use super::tokenizer::TokenizerConfig;
use super::vocabulary::{Prompt, Vocabulary};
use super::{Language, Languages};
use crate::Result;

/// The model's source and target language, where it has only one and not a group.
pub(super) fn own_languages(config: &TokenizerConfig) -> [Option<Language>; 2] {
    [&config.source_lang, &config.target_lang]
        .map(|code| Language::named(code.as_deref().filter(|code| code.len() <= 3 && *code != "mul")?))
}

pub(super) fn vocabulary(files: &ModelFiles, languages: &Languages) -> Result<(Box<dyn Vocabulary>, Prompt)> {
    let config = TokenizerConfig::load(files)?;
    let ids: HashMap<String, u32> = files.json("vocab.json")?;
    let tags =
        ids.keys().filter_map(|piece| Some((piece.strip_prefix(">>")?.strip_suffix("<<")?.to_owned(), ())));
    let tags: Vec<_> = tags.collect();

    let own = own_languages(&config);
    // A language can have tags for its varieties; otherwise it needs none.
    let tag = (!tags.is_empty()).then(|| languages.choose(1, &tags));
    let text = match (tag, own[1]) {
        (Some(Ok((tag, _))), _) => format!(">>{tag}<< "),
        (Some(Err(problem)), own) if own.is_none() || own != Language::named(&languages.target) => {
            return Err(files.unusable(problem));
        }
        _ => String::new(),
    };
    for (side, language) in own.iter().enumerate().take(if text.is_empty() { 2 } else { 1 }) {
        let code = language.map(|language| [(language.code.to_owned(), ())]);
        code.map(|code| languages.choose(side, &code).map(drop))
            .transpose()
            .map_err(|problem| files.unusable(problem))?;
    }
    languages.resolve()?;

    let target_ids =
        if config.separate_vocabs == Some(true) { files.json("target_vocab.json")? } else { ids.clone() };
    let sides = (Side::load(files, "source.spm", ids)?, Some(Side::load(files, "target.spm", target_ids)?));
    let special = ["</s>", "<unk>", "<pad>"].map(String::from);
    let pieces = SentencePieces::new(config, sides, &special, Some("^>>.*?<<"));
    Ok((Box::new(pieces), Prompt { text, ..Prompt::default() }))
}
