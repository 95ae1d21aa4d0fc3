"""Topics and names. None comes from the held-out domains, and every fifth is held back."""

from relayloop.bench.families.supports import TRAINING_SUPPORT
from relayloop.train.reading import phrases

TOPICS = phrases.TOPICS + phrases.split_entries(
    """window cracked intact | meat cooked raw | lake frozen thawed | fence electrified harmless |
    beam corroded sound | solution acidic alkaline | tenant solvent bankrupt |
    letter signed unsigned | printer online offline | drain obstructed unobstructed |
    fruit rotten fresh | defendant guilty innocent | surface rough smooth | cloth wet dry |
    mixture saturated unsaturated | metal oxidized unoxidized | scale calibrated uncalibrated |
    muscle inflamed calm | contract enforceable void | species endangered abundant |
    runway icy clear | gem synthetic natural | snake venomous harmless | chain rusted polished |
    parcel delivered missing | sensor faulty reliable | water drinkable undrinkable |
    plant poisonous edible | bone fractured unbroken | market volatile steady |
    gas ionized neutral | tree diseased healthy | brake engaged released | roof leaky watertight |
    password expired current | image edited unedited | seed viable sterile |
    liquid transparent opaque | strain resistant susceptible | circuit energized dead |
    glass tempered ordinary | vaccine effective ineffective | hull damaged undamaged |
    building inhabited abandoned | material conductive insulating | star variable constant |
    volcano erupting dormant | message confidential public | wood treated untreated |
    fuel diluted undiluted | loan overdue settled | dam overflowing contained |
    cheese mouldy fine | survey representative skewed | egg fertilized unfertilized |
    driver intoxicated sober | alloy brittle ductile | antenna extended retracted |
    filter clogged free | disease contagious noncontagious | lift operational stalled |
    manuscript handwritten printed | warehouse flooded drained | salt soluble insoluble |
    route passable impassable | child allergic tolerant | farm irrigated parched |
    device compatible incompatible | tooth decayed healthy | substance hazardous benign |
    meeting cancelled confirmed | cargo refrigerated warm | skin irritated soothed |
    clock synchronized unsynchronized | oil refined crude | bird migratory resident |
    gene expressed silent | cliff eroded solid | database corrupted consistent |
    paint cured tacky | drug addictive nonaddictive | fire extinguished burning |
    ship anchored drifting | tissue cancerous normal | network congested idle |
    steel galvanized bare | coffee decaffeinated caffeinated | key revoked trusted |
    bottle recyclable disposable | fossil ancient modern | sky overcast sunny |
    wound disinfected dirty | budget balanced unbalanced | camera focused blurred |
    reagent reactive unreactive | crate heavy light | motor lubricated unlubricated |
    sheet laminated plain | forest protected unprotected | crystal fluorescent dull |
    rumour accurate mistaken | tunnel ventilated stuffy | candidate eligible ineligible |
    patient conscious unconscious | rope frayed strong | juice sweetened unsweetened |
    shelf level tilted | licence suspended valid | worm parasitic independent |
    screen responsive unresponsive | cement hardened soft | engine overheated cool |
    bank insured uninsured | virus detectable undetectable | powder explosive stable |
    pond stagnant flowing | entry duplicated unique | gate automated manual |
    shirt bleached unbleached | road paved unpaved | package fragile sturdy |
    satellite visible invisible | dough fermented unfermented | animal domesticated wild |
    switch enabled disabled | plastic biodegradable permanent | result significant insignificant |
    water chlorinated unchlorinated | rail deformed straight | lung scarred unscarred"""
)

NAMES = TRAINING_SUPPORT.names + tuple(
    """Abdul Ada Aiko Akira Alba Alice Anders Anika Arjun Astrid Bao Beatriz Bjorn Bob Boris Bruno
    Camille Chen Chidi Clara Dmitri Diego Dolores Edith Efua Enzo Esme Fatima Felix Fiona Freya
    Gabriel Giulia Gustav Hamid Harriet Henrik Hiro Ibrahim Imani Ingrid Isla Jamal Javier Jin Julia
    Kamal Karin Keiko Kwame Lars Leila Lucia Luis Malik Marek Mei Mirela Naomi Nikhil Noor Nuno Olga
    Orla Otto Pablo Paul Petra Pilar Rafael Renata Rohan Ruth Sanjay Selma Shirin Sven Tariq Thandi
    Theo Tomoko Umar Ursula Valentin Vikram Wei Winston Xavier Yasmin Yusuf Zara Zoltan Scanner
    Sensor Inspector Reviewer Laboratory Analyst Witness Auditor Technician Observer Patrol Drone
    """.split()  # noqa: SIM905
)

SYLLABLES = tuple(c + v for c in "bdfghjklmnprstvwxyzq" for v in ("a", "e", "i", "o", "u", "an"))
