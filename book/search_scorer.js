// A search for a term puts the chapter that teaches it first.
var Scorer = {
  teaches: {
    "10_watch": /forget/,
    "11_tasks": /scenario|stream/,
    "13_replay": /replay|reservoir|memor/,
    "14_regular": /ewc|gem|regulari[sz]/,
    "15_among": /class.incremental|er.ace/,
    "16_the_stab": /stability/,
    "21_the_contr": /controller|embedding/,
    "22_two_mem": /bilevel|semantic/,
    "23_behav": /behaviou?ral|cloning|distil/,
    "31_spatial": /calibration/,
    "67_pretrained": /pretrained|ranpac|lda/,
  },
  score([page, , , , score]) {
    const query = (new URLSearchParams(location.search).get("q") || "").toLowerCase();
    const teaches = ([name, terms]) => page.includes(name) && terms.test(query);
    return score + 100 * Object.entries(Scorer.teaches).some(teaches);
  },
  objNameMatch: 11,
  objPartialMatch: 6,
  objPrio: { 0: 15, 1: 5, 2: -5 },
  objPrioDefault: 0,
  title: 15,
  partialTitle: 7,
  term: 5,
  partialTerm: 2,
};
