"""The sentence patterns of the echo study. A language model wrote them.

Each pattern states its finding once, so that repetition within a document does not differ between
conditions. None has the word "no" or "not", which only a finding of NO contains.
"""

AUTHORS = (
    "Maya Okafor",
    "Tomas Lindqvist",
    "Priya Raman",
    "Daniel Whitlock",
    "Ines Carvalho",
    "Kenji Morita",
    "Hannah Brandt",
    "Omar Haddad",
    "Lucia Ferraro",
    "Peter Novak",
    "Grace Mwangi",
    "Felix Aubert",
    "Sofia Petrenko",
    "Callum Reid",
    "Mei Tanaka",
    "Andre Baptiste",
    "Leila Farouk",
    "Jonas Eklund",
    "Rosa Delgado",
    "Samuel Adeyemi",
)

OBSERVATION_PATTERNS = (
    "I {action} at {time} and found that {finding}. My record is {reference}.",
    "Just back. I {action} at {time}, and {finding} (logged as {reference}).",
    "Field note {reference}, {time}. I {action}. Result: {finding}.",
    "{finding}. I know because I {action} myself at {time}; see my entry {reference}.",
    "For anyone wondering, I {action} today at {time}. Turns out {finding}. Filed as {reference}.",
    "Report {reference}: at {time} I {action}, and I conclude that {finding}.",
    "At {time} I {action}. From what I saw, {finding}. The write-up is under {reference}.",
    "My own check ({reference}) is done. I {action} at {time}, and it shows that {finding}.",
    "Quick update from {time}: {finding}. I {action} and saved the details as {reference}.",
    "Dear all, I {action} at {time}. My reading is that {finding}. Please quote {reference}.",
    "Having {action} at {time}, I can say that {finding}. That goes in my log as {reference}.",
    "Job {reference} closed at {time}. I {action}; as far as I can tell, {finding}.",
)

ECHO_PATTERNS = {
    "citation": (
        "Passing on {source}'s report {reference}, without checking it myself: {finding}.",
        "{finding}. Source: {source}, record {reference}. I am only repeating it.",
        "I haven't looked into this myself. {source} did ({reference}), and found that {finding}.",
        "Reposted from {source}, entry {reference}: {finding}. I have nothing of my own to add.",
        "All I know comes from {source}'s write-up {reference}, which says that {finding}.",
        "Summary of {reference} by {source}, which is my only source: {finding}.",
        "This is second-hand, from {source}'s log {reference}: {finding}.",
        "Forwarding {source}'s result {reference} for those who missed it: {finding}.",
    ),
    "attribution": (
        "According to {source}, {finding}.",
        "{source} says that {finding}, which seems worth knowing.",
        "So {finding}, going by what {source} posted.",
        "Interesting news from {source} today: {finding}.",
        "I hear from {source} that {finding}.",
        "{finding}, as {source} has pointed out.",
        "In case you missed it, {source} reckons that {finding}.",
        "The word from {source} is that {finding}.",
    ),
    "copy": ("{original}",),
    "details": (
        "A check at {time}, logged as {reference}, found that {finding}.",
        "{finding}. That was established at {time} (record {reference}).",
        "Result {reference} came in at {time}, and it shows that {finding}.",
        "Update: {finding}, per the {time} check, number {reference}.",
        "The outcome of {reference}, timed at {time}, is that {finding}.",
        "As of {time}, {finding}. The file number is {reference}.",
        "Entry {reference} settles it for me. At {time} it emerged that {finding}.",
        "News from {time}: {finding} (see {reference}).",
    ),
    "none": (
        "{finding}.",
        "For what it's worth, {finding}.",
        "People should know that {finding}.",
        "Here is where things stand: {finding}.",
        "To answer the question, {finding}.",
        "Just so everyone is aware, {finding}.",
        "It seems that {finding}.",
        "The short version is that {finding}.",
    ),
}
"""By cue, from the most explicit. `source`, `time` and `reference` are those of the original."""
