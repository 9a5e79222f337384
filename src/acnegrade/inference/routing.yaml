# Where a photo's owner is sent, and in which words. Write what differs in a file, and pass it as --routing.
# Its rules are then added to the bundle's own, which are in that bundle's routing.json.
#
# Three rules are fixed, and no edit can lift them: a bad photo goes to `retake`; a deferral, and
# either of the scale's two highest grades, goes to `clinician`.

widest_set: 2  # with more plausible grades than this, the answer is deferred
sensitivity: 0.97  # the share of photos of the two highest grades that must go to `clinician`

# Any other photo may go to `skin_care`, the default, or to `clinician`. A rule applies when all of
# its conditions hold, and leaves only the routes that it allows, with the first as the default.
# Conditions: grades (any of these names), flags (any of these), confidence_below, may_be_severe.
guards:
  - {may_be_severe: true, allow: [clinician]}
  - {flags: [shift, detector_at_cap], allow: [clinician]}
  - {confidence_below: 0.6, allow: [clinician, skin_care]}

# {grade}, {reason} and {remedy} are filled in.
messages:
  retake: "This photo could not be graded, as {reason}. {remedy}"
  unreadable: "This file could not be read: {reason}."
  deferred: "The model cannot be relied on for this photo, as {reason}. Please ask a clinician. {remedy}"
  clinician: "The model's grade for this photo is {grade}. Please have a clinician look at your skin."
  skin_care: "The model's grade for this photo is {grade}. General skin care may be enough. See a clinician if it gets worse or troubles you."
