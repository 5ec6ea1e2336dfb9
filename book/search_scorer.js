// A search for a term puts the chapter that teaches it first.
var Scorer = {
  teaches: {
    "10_watch": /forget|interference|finetun/,
    "11_tasks": /scenario|stream|(task|domain).incremental/,
    "12_the_acc": /matrix|backward|paired|^(acc|fm|la)$/,
    "13_replay": /replay|reservoir|memor/,
    "14_regular": /ewc|gem|regulari[sz]|fisher|lwf/,
    "15_among": /class.incremental|er.ace|gdumb|blur|boundar|confusion/,
    "16_the_stab": /stability|anytime|worst.case/,
    "21_the_contr": /controller|embedding/,
    "22_two_mem": /bilevel|semantic/,
    "23_behav": /behaviou?ral|cloning|distil|soft label|temperature/,
    "24_ctn": /ablation/,
    "30_a_frozen": /frozen|probe/,
    "31_spatial": /calibration|group conv/,
    "32_channel": /gate/,
    "34_networks": /progressive|pgn/,
    "60_ctn_plus": /averaging/,
    "61_ccll_plus": /low.rank/,
    "62_the_unknown": /task inference|unknown task/,
    "64_write": /referee|own method/,
    "65_your_own": /photos|onnx|novelty/,
    "67_pretrained": /pretrained|ranpac|lda|ncm|class mean|prompt|l2p|router|dinov2/,
    intents: /intent|clinc|banking/,
    language: /language|lora|perplexity/,
    plasticity: /plasticity|dead unit|backprop|shrink/,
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
