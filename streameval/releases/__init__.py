"""Whether a challenger is better than its champion, in a way that may be asked at any time."""
