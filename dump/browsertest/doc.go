// Package browsertest tries the HTML page in headless Chromium. It is a module
// of its own, so that memstat's users do not depend on a browser driver.
package browsertest
