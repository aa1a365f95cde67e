description: The built-in rules. Trouble with the hooks raises an alert and stops nothing.
keeps_prompts: false
works_on_copy: false
on_tamper: alert
on_silence: alert
network: {admits: public, large_upload_mb: 25, idle_seconds: 900}
