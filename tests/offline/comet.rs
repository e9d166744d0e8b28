//! COMET and CometKiwi against unbabel-comet.

use std::collections::HashMap;
use std::slice::from_ref;

use cbdt::{Comet, Compute, Question, Utility};

use crate::models::{FAST, PORTABLE};
use crate::support::{Scratch, model, recorded};

fn triples() -> Vec<HashMap<String, String>> {
    recorded("peers", "/triples")
}

fn utility(name: &str, compute: &Compute) -> Utility {
    Comet::load(&model(name), compute).unwrap().into()
}

#[test]
fn scores_match_unbabel_comet() {
    let triples = triples();
    let questions = triples.iter().map(|triple| Question {
        source: &triple["src"],
        hypotheses: from_ref(&triple["mt"]),
        references: from_ref(&triple["ref"]),
        weights: None,
    });
    let questions = Vec::from_iter(questions);
    for (name, compute) in
        [("comet", FAST), ("comet", PORTABLE), ("cometkiwi", FAST), ("cometkiwi", PORTABLE)]
    {
        let (utility, theirs) = (utility(name, &compute), recorded::<Vec<f64>>("peers", &format!("/{name}")));
        let ours = utility.expected(&questions).unwrap().concat();
        assert_eq!((utility.name(), ours.len()), (name, theirs.len()));
        assert!(ours.iter().zip(&theirs).all(|(a, b)| (a - b).abs() < 1e-5), "{name}: {ours:?} {theirs:?}");
        assert!(utility.model().unwrap().texts_cut() > 0, "a text must reach the length limit");
        assert_eq!(utility.expected(&questions).unwrap().concat(), ours, "from the kept vectors");
    }
}

#[test]
fn a_model_of_another_kind_is_refused_by_its_setting() {
    let scratch = Scratch::new();
    for (old, new) in [("layer_norm: false", "layer_norm: true"), ("regression_metric", "xcomet_metric")] {
        scratch.copy_model("comet");
        scratch.write("copy/hparams.yaml", [scratch.read("copy/hparams.yaml").replace(old, new)]);
        let error = Comet::load(scratch.path("copy").to_str().unwrap(), &FAST).err().unwrap();
        assert!(error.to_string().contains(old), "{error}");
    }
}
