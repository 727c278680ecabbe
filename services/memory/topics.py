"""Sorts records into a few topics: the nightly pass's pages by their titles, and other facts by English words."""

import re
from collections.abc import Mapping
from typing import Any

_PAGES = {"People": "people", "Projects": "projects", "Preferences": "preferences", "Days": "chats"}
_PAGES |= {"Themes": "principles"}
_READ_CHARACTERS = 300
_PREFERENCE = re.compile(
    r"\b(i|we|owner|user) (\w{1,12} )?(prefers?|likes?|loves?|hates?|dislikes?|enjoys?|avoids?|always|never|usually)\b"
    r"|\b(my|owner['’]s|user['’]s) favou?rite\b|^(please |always |never |do not |don['’]t )",
    re.I,
)
_PERSON = re.compile(
    r"\b(wife|husband|partner|spouse|(girl|boy)?friend|(grand)?(mother|father|parent|son|daughter|child)|mum|mom|dad|kid"
    r"|children|sister|brother|aunt|uncle|cousin|niece|nephew|neighbou?r|boss|manager|colleague|co-?worker|doctor|dentist"
    r"|landlord|landlady|teacher|accountant|lawyer)s?\b",
    re.I,
)
_PROJECT = re.compile(
    r"\b(projects?|deadlines?|milestones?|launch\w{0,3}|renovat\w{1,4}|thesis|repo|repository"
    r"|(working|works?) on|(am|are|is|i['’]m|we['’]re) (building|writing|planning|organi[sz]ing|training for))\b",
    re.I,
)


def topic_of(record: Mapping[Any, Any]) -> str:
    text, title = record["text"][:_READ_CHARACTERS], record["title"]
    if record["kind"] == "episode" and (record["speaker"] or record["origin"] == "conversation"):
        return "chats"
    if record["kind"] == "principle":
        return "principles"
    if not record["import_key"] and (page := _PAGES.get(title.partition("/")[0])):
        return page
    if record["kind"] != "profile" and (title or record["origin"] == "import"):
        return "documents"
    if record["kind"] == "procedure" or _PREFERENCE.search(text):
        return "preferences"
    if _PERSON.search(text):
        return "people"
    if _PROJECT.search(text):
        return "projects"
    return "you" if record["kind"] == "profile" else "other"
