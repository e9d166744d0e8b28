//! mbrs's own command lines, against what it printed for them.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::{Scratch, recorded};

/// With the files that mbrs was given.
fn scratch() -> Scratch {
    let scratch = Scratch::new();
    let files: BTreeMap<String, Vec<String>> = recorded("peers", "/files");
    files.iter().for_each(|(name, lines)| scratch.write(name, lines));
    scratch
}

#[test]
fn decode_gives_the_ranking_and_scores_of_mbrs() {
    let scratch = scratch();
    for (line, theirs) in recorded::<BTreeMap<String, Vec<Value>>>("peers", "/decode") {
        let ours = scratch.json(&format!("decode {line} --quiet"), "");
        assert_eq!((ours.len(), theirs.len()), (18, 18), "{line}");
        // mbrs works in f32, and breaks ties in no fixed order.
        let score = |pick: &Value| pick["expected_score"].as_f64().unwrap();
        let is_close = |a, b| (score(a) - score(b)).abs() < 1e-5 * score(b).abs().max(1.0);
        for (ours, theirs) in ours.chunks(6).zip(theirs.chunks(6)) {
            for (pick, same_rank) in ours.iter().zip(theirs) {
                let same = theirs.iter().find(|other| other["selected_idx"] == pick["selected_idx"]).unwrap();
                assert!(is_close(pick, same_rank) && is_close(pick, same), "{line}: {pick} {same}");
                assert_eq!((&pick["rank"], &pick["sentence"]), (&same_rank["rank"], &same["sentence"]));
                assert!(same.as_object().unwrap().keys().all(|field| pick.get(field).is_some()));
            }
        }
    }
}

#[test]
fn generate_gives_the_lines_of_mbrs() {
    let scratch = scratch();
    for (line, theirs) in recorded::<BTreeMap<String, Vec<String>>>("peers", "/generate") {
        let ours = scratch.succeeds(&format!("generate {line} -q --precision exact"), "");
        assert_eq!(Vec::from_iter(ours.lines()), theirs, "{line}");
    }
    let line = "generate src -m @m2m100 -s eps --beam_size 1 --lprobs whole --length_normalized_lprobs mean";
    let length = scratch.json(line, "")[0]["tokens"].as_array().unwrap().len() as f32;
    let first = |file| scratch.read(file).lines().next().unwrap().parse::<f32>().unwrap();
    assert_eq!(first("whole") / (length + 1.0), first("mean"));
}

#[test]
fn what_cbdt_lacks_is_refused_by_name() {
    let scratch = scratch();
    for flags in [
        "--metric xcomet",
        "--decoder centroid_mbr",
        "--selector diverse",
        "--metric.lowercase",
        "--metric.tokenize ja-mecab",
        "--decoder.ncentroids 4",
        "--config_path file",
    ] {
        let name = flags.split(' ').next().unwrap().trim_start_matches('-');
        scratch.fails(&format!("decode hyp -n 6 {flags}"), &["does not have mbrs's", name]);
    }
    scratch.fails("generate src -m @m2m100 --unique -n 2", &["does not have mbrs's --unique"]);
    scratch.fails("generate src -m @m2m100 --length_penalty 0.6", &["--length_penalty 0.6"]);
    scratch.fails("generate src -m @m2m100 --lang_pair en", &["--lang_pair", "en-de"]);
    scratch.fails("decode hyp -n 6 -r ref --num_references 3", &["ref", "12 lines"]);
    scratch.fails("decode hyp -n 6 --reference_lprobs ref.lprobs", &["ref.lprobs", "12 lines"]);
}

#[test]
fn a_default_that_differs_is_pointed_out_to_those_who_come_from_mbrs() {
    let scratch = scratch();
    let notes = |line| String::from_utf8(scratch.run(line, "").stderr).unwrap();
    assert!(notes("decode hyp --num_candidates 6").contains("BLEU") && notes("decode hyp -n 6").is_empty());
    assert!(notes("generate src -m @m2m100").contains("--sampling beam"));
}
