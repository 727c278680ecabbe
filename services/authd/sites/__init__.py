"""The sites where the browser is signed in."""
