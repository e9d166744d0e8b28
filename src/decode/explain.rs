//! Why a candidate won.

use serde::Serialize;

use super::{CaseBase, Decoding, Sentence, best, ranking};
use crate::{Comet, Error, Result, Timings};

/// The scores behind one choice.
#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    /// The text to translate.
    pub source: String,
    /// The memory's share of the combined score, for this sentence.
    pub memory_share: f64,
    /// The distinct candidates, best first.
    pub candidates: Vec<ScoredCandidate>,
    /// The rank of the candidate that the winner is compared with: MBR's choice if that is another
    /// one, else the runner-up. `None` if there is only one.
    pub rival: Option<usize>,
    /// Whether MBR alone would have chosen the rival.
    pub overturned: bool,
    /// The retrieved cases, nearest first.
    pub cases: Vec<WeighedCase>,
}

/// A candidate with each of its scores.
#[derive(Clone, Debug, Serialize)]
pub struct ScoredCandidate {
    /// Its text.
    pub sentence: String,
    /// How often it occurs among the candidates.
    pub count: u32,
    /// What the decoder chooses by.
    pub score: f64,
    /// Its MBR score, unscaled.
    pub mbr: f64,
    /// Its score from the cases, unscaled.
    pub memory: f64,
    /// The generator's log-probability, if known.
    pub log_prob: Option<f32>,
}

/// A retrieved case, and what it did.
#[derive(Clone, Debug, Serialize)]
pub struct WeighedCase {
    /// Its line in the corpus, from 0.
    pub id: u32,
    /// Its source's cosine with ours.
    pub similarity: f32,
    /// Its weight in the memory's score.
    pub weight: f64,
    /// Its weight × (its value of the winner − its value of the rival). These add up to the
    /// difference between the two's `memory` scores.
    pub push: f64,
    /// Its source.
    pub source: String,
    /// Its reference.
    pub reference: String,
}

impl Decoding {
    /// The scores of [`Self::scores_with`], taken apart. The decoder must be one that uses a memory.
    pub fn explain(
        &self,
        model: Option<&Comet>,
        sentence: &Sentence,
        base: &CaseBase,
        timings: &Timings,
    ) -> Result<Explanation> {
        let sentences = std::slice::from_ref(sentence);
        self.check_inputs(sentences, Some(base))?;
        let measure = self.measure().ok_or_else(|| Error::Needs {
            user: "an explanation".into(),
            missing: "a decoder that uses a memory",
        })?;
        let (found, mbr) =
            (base.search(&[&sentence.source], self.k, timings)?, self.utilities(sentences, model)?.remove(0));
        let mut explanations =
            base.weigh(sentences, &found, (measure, self.metric, model), timings, |_, evidence| {
                let (memory, distinct) = (evidence.scores(self)?, evidence.candidates);
                let (scores, memory_share) = self.combine(&mbr, &memory, evidence.nearness());
                let places = distinct.first_places();
                let order = ranking(&places.iter().map(|&place| scores[place]).collect::<Vec<_>>());
                let of_mbr = order.iter().position(|&item| item == distinct.places[best(&mbr)]).unwrap_or(0);
                let rival = (order.len() > 1).then_some(of_mbr.max(1));

                let mut cases = Vec::new();
                for (rank, (case, weight)) in
                    evidence.cases.iter().zip(self.weights(evidence.cases)).enumerate()
                {
                    let compared = evidence.compare(rank)?;
                    let values = compared.values(self.temperatures.hypothesis)?;
                    cases.push(WeighedCase {
                        id: case.id,
                        similarity: case.similarity,
                        weight,
                        push: weight * f64::from(values[order[0]] - values[order[rival.unwrap_or(0)]]),
                        source: compared.case.source()?.into(),
                        reference: compared.case.reference()?.into(),
                    });
                }
                let candidate = |&item: &usize| ScoredCandidate {
                    sentence: distinct.items[item].into(),
                    count: distinct.counts[item],
                    score: scores[places[item]],
                    mbr: mbr[places[item]],
                    memory: memory[places[item]],
                    log_prob: sentence.log_probs.get(places[item]).copied(),
                };
                Ok(Explanation {
                    source: sentence.source.clone(),
                    memory_share,
                    candidates: order.iter().map(candidate).collect(),
                    rival,
                    overturned: of_mbr > 0,
                    cases,
                })
            })?;
        Ok(explanations.remove(0))
    }
}
