# `in` lists an item's places: how a section's title starts, or the name of a table or a figure.
# `bundles` replaces that list where nothing was trained. An item with no place in a report is the
# authors' to write, and `add` says what they must add to one that has.
checklist_tripod_ai:
  title: "TRIPOD+AI (Collins and others, BMJ 2024)."
  items:
    1: {asks: "A title that names the kind of study, the patients and the outcome"}
    2: {asks: "An abstract"}
    3a: {asks: "The clinical problem, and why a model is needed"}
    3b: {asks: "For whom the model is, and where in their care"}
    3c: {asks: "Known inequalities in health"}
    4: {asks: "The aims"}
    5a: {asks: "Where the data came from", in: [Patients and photos], add: "Why these data, and whom they stand for."}
    5b: {asks: "When they were collected"}
    6a: {asks: "The setting and its centres"}
    6b: {asks: "Who could take part"}
    6c: {asks: "The treatments given"}
    7: {asks: "How the photos were prepared and checked", in: [Patients and photos, Methods]}
    8a: {asks: "What is predicted", in: [Methods], add: "How and when it was graded, and why on this scale."}
    8b: {asks: "Who graded"}
    8c: {asks: "What the graders could not see"}
    9a: {asks: "Why these inputs"}
    9b: {asks: "What the inputs are", in: [Methods], add: "How and when the photos were taken."}
    9c: {asks: "Who judged any input, such as boxes"}
    10: {asks: "Why the study has this size"}
    11: {asks: "What was missing, and what was left out", in: [flow]}
    12a: {asks: "How the data were divided", in: [Patients and photos, Methods], bundles: []}
    12b: {asks: "How the inputs were transformed", in: [Methods]}
    12c: {asks: "How the model was built and tuned", in: [Methods, validation], add: "Why this kind of model."}
    12d: {asks: "How differences between centres were handled"}
    12e: {asks: "How performance was measured", in: [Methods]}
    12f: {asks: "How the model was updated, if it was"}
    12g: {asks: "How the predictions were computed", in: [Methods, Software]}
    13: {asks: "What was done about rare grades", in: [model_card]}
    14: {asks: "What was done for fairness", in: [Subgroups], add: "Any step beyond measuring it."}
    15: {asks: "What the model puts out, and its thresholds", in: [model_card, Referral]}
    16: {asks: "How the training and test data differ", in: [characteristics, Another cohort], bundles: [], add: "Differences in setting and eligibility."}
    17: {asks: "Ethical approval and consent"}
    18a: {asks: "Who paid"}
    18b: {asks: "Competing interests"}
    18c: {asks: "The protocol"}
    18d: {asks: "The study's registration"}
    18e: {asks: "Whether the data are shared"}
    18f: {asks: "Whether the code is shared", in: [Software], add: "Where readers can get it."}
    19: {asks: "What part patients and the public had"}
    20a: {asks: "The flow of subjects", in: [flow]}
    20b: {asks: "What the subjects were like", in: [characteristics], add: "Dates, treatments and whatever the table of photos lacks."}
    20c: {asks: "The test data beside the training data", in: [characteristics], bundles: []}
    21: {asks: "The numbers in each analysis", in: [characteristics, Referral]}
    22: {asks: "The model itself, for others to use", in: [model_card], add: "Where its bundle is, and on what terms."}
    23a: {asks: "Performance with intervals, also in subgroups", in: [Scores, Referral, Subgroups]}
    23b: {asks: "Performance from centre to centre", in: [Another cohort], add: "A column for the centre gives subgroups."}
    24: {asks: "The results of any update"}
    25: {asks: "What the results mean"}
    26: {asks: "The limits", in: [Result], add: "Those that the data cannot show."}
    27a: {asks: "What happens to a poor photo", in: [When the model is unsure, model_card]}
    27b: {asks: "What users must do and know"}
    27c: {asks: "What should be studied next"}

checklist_claim:
  title: "CLAIM, 2024 update (Tejani and others, Radiology: Artificial Intelligence 2024)."
  items:
    1: {asks: "A title or abstract that names the kind of AI"}
    2: {asks: "An abstract"}
    3: {asks: "The background, and what the model is for"}
    4: {asks: "The aims and hypotheses"}
    5: {asks: "Whether the data were gathered for the study, or before it"}
    6: {asks: "What kind of study it is"}
    7: {asks: "Where the data came from", in: [Patients and photos], add: "The source, if it is not stated there."}
    8: {asks: "Who was let in or kept out", in: [flow], add: "The criteria for being listed."}
    9: {asks: "How the photos were prepared", in: [Methods]}
    10: {asks: "Which parts of the data were used", in: [flow]}
    11: {asks: "How identities were protected"}
    12: {asks: "What was done about missing data", in: [flow]}
    13: {asks: "How the photos were taken"}
    14: {asks: "How the reference grade was reached"}
    15: {asks: "Why that reference"}
    16: {asks: "Who graded and drew the boxes"}
    17: {asks: "How the test photos were labelled"}
    18: {asks: "How far raters agree", in: [Agreement between raters], add: "How far each agrees with their own earlier grades."}
    19: {asks: "How photos were put into splits", in: [Patients and photos, Methods], bundles: []}
    20: {asks: "Whether a subject can be in two splits", in: [Patients and photos]}
    21: {asks: "The size that the test was meant to have"}
    22: {asks: "What the model is", in: [Methods]}
    23: {asks: "The software", in: [Software]}
    24: {asks: "The weights that training began with", in: [Software], bundles: []}
    25: {asks: "How it was trained", in: [Methods]}
    26: {asks: "How the final model was chosen", in: [Methods, validation], bundles: []}
    27: {asks: "How several models were combined", in: [Methods]}
    28: {asks: "The measures of performance", in: [Methods]}
    29: {asks: "The intervals and tests", in: [Methods]}
    30: {asks: "How robust the results are", in: [stress, seeds, Ablations]}
    31: {asks: "How its answers can be explained", in: [How the model decides, Finding lesions]}
    32: {asks: "A test on data from the same source", in: [Scores], bundles: []}
    33: {asks: "A test on data from elsewhere", in: [Another cohort], bundles: [Scores]}
    34: {asks: "The trial's registration"}
    35: {asks: "How many were used and left out", in: [flow]}
    36: {asks: "What the cases in each split were like", in: [characteristics], add: "Whatever the table of photos lacks."}
    37: {asks: "Performance with its uncertainty", in: [results]}
    38: {asks: "Diagnostic accuracy with its uncertainty", in: [Referral]}
    39: {asks: "Where the model fails", in: [confusion, Scores], add: "A look at the photos that it got wrong."}
    40: {asks: "The limits", in: [Result], add: "Those that the data cannot show."}
    41: {asks: "What follows for practice"}
    42: {asks: "Where the protocol and further details are", in: [Software], add: "The protocol."}
    43: {asks: "Whether code, model and data are shared"}
    44: {asks: "Who paid, and what part they had"}
